"""The API as a whole: its routers, how it authenticates and refuses, and its OpenAPI description."""

from collections.abc import Callable
from functools import cache
from typing import Any

from django.contrib.auth.views import redirect_to_login
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from ninja import NinjaAPI, Swagger
from ninja.errors import HttpError, ValidationError
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation

from agentflow.interfaces.problems import MEDIA_TYPE
from agentflow.interfaces.rest import (
    feed,
    history,
    mending,
    obligations,
    outside,
    problems,
    replaying,
    revealing,
    runs,
    steering,
    workflows,
)
from agentflow.interfaces.rest.authentication import AnyToken, BearerToken
from agentflow.interfaces.rest.wire import ExactParser

_DESCRIPTION = """Start and follow durable runs, and decide what they ask.

Every route takes a bearer token, from the page **Your tokens** or from `agentflow token add NAME`. To try one here, use
**Authorize**.
Errors are RFC 9457 problems, and decimals are strings."""

_IDEMPOTENCY_KEY = {
    "in": "header",
    "name": replaying.HEADER,
    "required": False,
    "schema": {"type": "string", "minLength": 1, "maxLength": replaying.MAX_KEY},
    "description": f"For {replaying.KEPT_FOR.days} days, the same key and body get the first answer again.",
}

_any_token = AnyToken()


class Docs(Swagger):
    template = "api_docs.html"


class Api(NinjaAPI):
    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def operations(self) -> list[Operation]:
        views = (view for router in self._get_bound_routers() for view in router.path_operations.values())
        return [operation for view in views for operation in view.operations]

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        path_prefix = options.get("path_prefix")
        return self._described(self.get_root_path({}) if path_prefix is None else path_prefix)

    @cache  # noqa: B019  There is one API, and it lasts as long as the process.
    def _described(self, path_prefix: str) -> OpenAPISchema:
        """With what ninja cannot read from a view's signature. Made once: it takes far longer than any other answer."""
        schema = super().get_openapi_schema(path_prefix=path_prefix)
        scopes = {self.get_openapi_operation_id(each): scope_of(each) for each in self.operations()}
        schema["paths"] = dict(sorted(schema["paths"].items()))
        for methods in schema["paths"].values():
            for method, operation in methods.items():
                scope = scopes[operation["operationId"]]
                operation["description"] = f"{operation.get('description', '')}\n\nScope: `{scope}`.".strip()
                if method == "post":
                    operation["parameters"].append(_IDEMPOTENCY_KEY)
                for status, response in operation["responses"].items():
                    if status >= 400:
                        response["content"] = {MEDIA_TYPE: response["content"]["application/json"]}
        return schema


def scope_of(operation: Operation) -> str | None:
    checks = operation.auth_callbacks
    return checks[0].scope if len(checks) == 1 and isinstance(checks[0], BearerToken) else None


def _for_accounts(view: Callable[..., HttpResponse]) -> Any:
    """The description, and nothing else under the API, is also open to a signed-in browser."""

    def guarded(request: HttpRequest) -> HttpResponse:
        if request.method not in ("GET", "HEAD"):
            return HttpResponseNotAllowed(["GET", "HEAD"])
        if _any_token(request) or request.user.is_authenticated:
            return view(request)
        if "text/html" in request.headers.get("Accept", "") and "Authorization" not in request.headers:
            return redirect_to_login(request.path)
        return problems.unauthenticated().response()

    return guarded


api = Api(
    title="agentflow",
    version="1",
    description=_DESCRIPTION,
    urls_namespace="api",
    auth=BearerToken(),
    parser=ExactParser(),
    docs=Docs({"validatorUrl": None}),
    docs_decorator=_for_accounts,
)
# The others come before `runs`, the last route of which takes any path for a key.
for routes in (steering, mending, revealing, history, runs, obligations, outside, workflows, feed):
    api.add_router("", routes.router)
for kind in (Exception, HttpError, ValidationError):
    api.add_exception_handler(kind, problems.handle)
