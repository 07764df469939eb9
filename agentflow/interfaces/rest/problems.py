"""Which problem each of the services' errors is, and how problems appear in the OpenAPI description."""

import logging
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.core.exceptions import RequestDataTooBig, TooManyFieldsSent
from django.http import HttpRequest, HttpResponse
from ninja.errors import AuthenticationError, HttpError, ValidationError
from pydantic import BaseModel, Field

from agentflow.engine.transition import IllegalTransition
from agentflow.interfaces.problems import Problem, invalid
from agentflow.outside.redeeming import Held, Unwitnessed
from agentflow.workflow.errors import InvalidInput
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from audit.codec import Unstorable
from audit.database.outages import DATABASE_LOST, TooLarge
from audit.encryption.cipher import Erased, Unreadable
from audit.sensitive import screens
from audit.states import Diverged

logger = logging.getLogger(__name__)


class FieldError(BaseModel):
    field: str = Field(description="A parameter, or a dotted path into the body, such as `input.amount`.")
    message: str


class ProblemOut(BaseModel):
    type: str
    title: str
    status: int
    detail: str
    errors: list[FieldError] = Field(default_factory=list, description="On a 422, each field that is at fault.")


def unauthenticated() -> Problem:
    detail = (
        "Send a valid token as `Authorization: Bearer TOKEN`. One that has expired or been revoked is refused. "
        "The page Your tokens makes one, and so does `agentflow token add NAME`."
    )
    return Problem(401, detail, headers={"WWW-Authenticate": 'Bearer realm="agentflow"'})


def documented(*statuses: int) -> dict[int, type[ProblemOut]]:
    """The errors of a route, for its OpenAPI description: these, and those that any route can give."""
    return dict.fromkeys(sorted({400, 401, 403, 422, 429, 503, *statuses}), ProblemOut)


def handle(request: HttpRequest, error: Any) -> HttpResponse:
    problem = problem_of(error)
    if problem.status == 422:
        # An author's validator may quote a value that the caller did not send.
        masked = screens.current().text
        problem.detail = masked(problem.detail)
        problem.errors = {field: masked(why) for field, why in problem.errors.items()}
    return problem.response()


def problem_of(error: Exception) -> Problem:
    """Raises the error again if it is not one that a caller may hear of."""
    match error:
        case Problem():
            return error
        case AuthenticationError():
            return unauthenticated()
        case HttpError(__cause__=Exception() as cause):
            # ninja wraps whatever the body's parser raises.
            return problem_of(cause)
        case ValidationError():
            return invalid({_field_of(each["loc"]): _message_of(each) for each in error.errors})
        case InvalidInput() | Malformed():
            return invalid(error.problems)
        case Unstorable() | TooLarge():
            return invalid({"body": str(error)})
        case NotVisible():
            return Problem(404, str(error))
        case NotAllowed():
            return Problem(403, str(error))
        case Outdated() | IllegalTransition():
            return Problem(409, str(error))
        case Held():
            return Problem(423, str(error), headers={"Retry-After": "5"})
        case Unwitnessed():
            return Problem(503, str(error))
        case TooManyFieldsSent():
            return Problem(400, "The address has too many parameters.")
        case RequestDataTooBig():
            return Problem(413, f"A body can have {settings.DATA_UPLOAD_MAX_MEMORY_SIZE >> 20} MB, and a file 20 MB.")
        case _ if isinstance(error, DATABASE_LOST):
            return Problem(503, "The database cannot be reached. Nothing committed is lost: try again shortly.")
        case Erased():
            return Problem(410, f"{error} Only who did what, and when, is left.")
        case Unreadable() | Diverged():
            logger.error("%s", error)
            return Problem(500, f"{error} Run `agentflow audit verify`.")
    raise error


def _field_of(location: tuple[str | int, ...]) -> str:
    # A location in the body begins with the name of the view's argument, which the caller never saw.
    source, *path = location
    return ".".join(map(str, path[1:] if source == "body" else path)) or str(source)


def _message_of(error: Mapping[str, Any]) -> str:
    plainer = {"extra_forbidden": "There is no such field", "model_type": "Must be a JSON object"}
    return plainer.get(error["type"]) or str(error["msg"]).removeprefix("Value error, ")
