"""A line and a span for each request. It is known by its route, since an address can hold a secret or a search."""

import logging
import re
import time
from collections.abc import Awaitable, Callable, Mapping, MutableMapping
from contextlib import suppress
from http import HTTPMethod
from typing import TYPE_CHECKING, Any
from uuid import UUID

from agentflow.telemetry import ids, lines, tracing

if TYPE_CHECKING:
    from django.http import HttpRequest, HttpResponse

logger = logging.getLogger(__name__)

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

_NAMES = "agentflow.telemetry"
"""Where the scope keeps the request's ids, for Django to add to."""
_PARAMETER = re.compile(r"<(?:\w+:)?(\w+)>")
# By their ends, since the site may have a path prefix.
_ROUTINE = re.compile(r"/(healthz|readyz|metrics|live/\{\w+\})$")


class Observed:
    """Wraps the whole ASGI application, so that a held request counts once, and one that the gate refuses counts."""

    def __init__(self, application: Callable[[Message, Receive, Send], Awaitable[None]]) -> None:
        self._application = application

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._application(scope, receive, send)
            return
        method = scope["method"] if scope["method"] in HTTPMethod.__members__ else "_OTHER"
        status, began = None, time.monotonic()

        async def send_and_see(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        parent = dict(scope["headers"]).get(b"traceparent", b"").decode("latin-1") if tracing.is_on() else ""
        with tracing.span(method, kind="server", parent=parent) as span, ids.Naming() as names:
            scope[_NAMES] = names
            try:
                await self._application(scope, receive, send_and_see)
            finally:
                _report(span, names, method, status, time.monotonic() - began)


class NameRoute:
    """For Django's `MIDDLEWARE`, first, so that it also names what later ones refuse."""

    def __init__(self, view: "Callable[[HttpRequest], HttpResponse]") -> None:
        self._view = view

    def __call__(self, request: "HttpRequest") -> "HttpResponse":
        return self._view(request)

    def process_view(self, request: "HttpRequest", view: object, args: object, given: Mapping[str, Any]) -> None:
        names = getattr(request, "scope", {}).get(_NAMES)
        if names is None or request.resolver_match is None:
            return
        route = names["route"] = "/" + _PARAMETER.sub(r"{\1}", request.resolver_match.route)
        obligation = given.get("id" if "/obligations/{id}" in route else "obligation_id")
        for name, value in (("run_id", given.get("run_id", given.get("run"))), ("obligation_id", obligation)):
            # A run's key can stand in for its id, and is its user's text.
            with suppress(ValueError):
                names[name] = str(UUID(str(value)))


def name_route(scope: Message, route: str) -> None:
    """For a route that is not Django's."""
    scope.get(_NAMES, {})["route"] = route


def _report(span: tracing.Span, names: Mapping[str, str], method: str, status: int | None, seconds: float) -> None:
    """`status` is None if the caller left before an answer."""
    route = names.get("route")
    # Only static files are found without a route.
    is_routine = bool(_ROUTINE.search(route)) if route else status in (200, 304)
    what, milliseconds = f"{method} {route}" if route else method, round(seconds * 1000)
    fields = {"method": method, "status": status, "duration_ms": milliseconds}
    level = logging.DEBUG if is_routine else logging.INFO
    logger.log(level, "%s %s in %s ms", what, status or "abandoned", milliseconds, extra={lines.FIELDS: fields})
    if is_routine:
        span.discard()
    attributes = {
        "http.request.method": method,
        "http.route": route,
        "http.response.status_code": status,
        "agentflow.run.id": names.get("run_id"),
        "agentflow.obligation.id": names.get("obligation_id"),
    }
    span.describe(attributes, name=what.replace("_OTHER", "HTTP"))
    if status and status >= 500:
        span.fail(str(status))
