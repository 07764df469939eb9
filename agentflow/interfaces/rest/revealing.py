"""The routes that answer with sensitive values unmasked, and record that they did."""

from typing import Any
from uuid import UUID

from django.http import HttpResponse
from ninja import Query, Router

from agentflow.accounts.scopes import Scope
from agentflow.engine import access, revealing
from agentflow.engine.models import Run
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.representations import describe_obligation, describe_run
from agentflow.interfaces.rest import obligations, replaying, runs
from agentflow.interfaces.rest.authentication import BearerToken, Call
from agentflow.interfaces.rest.problems import documented
from agentflow.interfaces.rest.runs import RunName, Which
from agentflow.interfaces.rest.schemas import ObligationOut, RunOut
from agentflow.interfaces.rest.steering import Nothing
from agentflow.interfaces.rest.wire import answer
from approvals.models import Obligation
from audit.models import Subject

router = Router()

_TOKEN = BearerToken(Scope.REVEAL)
_ERRORS = documented(403, 404, 409, 410, 413, 415)


@router.post("/runs/{path:run}/reveal", auth=_TOKEN, response={200: RunOut, **_ERRORS}, tags=["Runs"])
def reveal_run(request: Call, run: RunName, which: Query[Which], body: Nothing | None = None) -> HttpResponse:
    """The run with its sensitive values, which every other route masks. Its history will say who read which."""
    found = runs.load(request, run, which)
    if not access.may_read_state(request.auth, found):
        raise Problem(403, "Only auditors, admins and whoever started this run can see its state.")
    _refuse_erased(found)

    def reveal() -> tuple[Run, HttpResponse]:
        return found, _recorded(request, found, describe_run(found, with_state=True, masked=False), found.id)

    return replaying.once(request, reveal)


@router.post("/obligations/{id}/reveal", auth=_TOKEN, response={200: ObligationOut, **_ERRORS}, tags=["Obligations"])
def reveal_obligation(request: Call, id: str, body: Nothing | None = None) -> HttpResponse:
    """The obligation with its sensitive values, which every other route masks. The history will say who read which."""
    found = obligations.load(request, id)
    _refuse_erased(found)

    def reveal() -> tuple[Obligation, HttpResponse]:
        return found, _recorded(request, found, describe_obligation(found, masked=False), found.trail_id, found.id)

    return replaying.once(request, reveal)


def _refuse_erased(subject: Subject) -> None:
    if subject.keyring.is_erased:
        raise Problem(410, "This was erased, so there is nothing to reveal.")


def _recorded(
    request: Call, subject: Subject, shown: dict[str, Any], run_id: UUID, ref: UUID | None = None
) -> HttpResponse:
    if fields := {each.field for each in subject.mask.within(shown)}:
        revealing.record(run_id, request.auth.username, fields, ref=ref)
    return answer(shown)
