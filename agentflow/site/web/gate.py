"""The limits on rate and size. Django reads a whole body before it looks at who sent it, so they stand in front."""

import asyncio
import functools
import logging
import math
from contextlib import suppress
from typing import Any, cast

from django.conf import settings
from django.http import HttpResponse
from django.template.loader import render_to_string
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from agentflow.accounts.addresses import network_of
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest.problems import unauthenticated
from agentflow.live.holding import Application, Message, Receive, Send
from agentflow.site.web import middleware, prefix, protocols
from agentflow.site.web.callers import Caller
from agentflow.site.web.rates import VERDICT, Rates, Verdict
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

_MB = 1024 * 1024
_LINGER_SECONDS = 2
_LIMIT = 200 * _MB, "A file can have 20 MB, and a request 200 MB."
_OPEN_LIMIT = _MB, "A request to this address can have 1 MB."
_FORM_LIMIT = 51 * _MB, "A file can have 20 MB, and the files of one answer 50 MB."
_PROGRAMS_LIMIT = 30 * _MB, "A body can have 30 MB, and a file in it 20 MB."
_LIMITS = {
    "webhooks": (_MB, "A webhook's body can have 1 MB."),
    "api": _PROGRAMS_LIMIT,
    "mcp": _PROGRAMS_LIMIT,
    "a2a": _PROGRAMS_LIMIT,
    "answer": _FORM_LIMIT,
    "inbox": _FORM_LIMIT,
}
"""By the first part of the path."""
_NOT_FOR_STRANGERS = "Without a valid session, token or link, a request can have 1 MB. You may have to sign in again."
_UNCOUNTED = ("healthz", "readyz", "static")
_TITLES = {413: "That is too much at once", 429: "That is too many requests", 503: "The database cannot be reached"}


class Gate:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._rates = Rates(settings.AGENTFLOW_REQUESTS_PER_MINUTE)
        self._proxies = ProxyHeadersMiddleware(cast(Any, self._count), settings.AGENTFLOW_TRUSTED_PROXIES)
        self._has_warned = bool(settings.AGENTFLOW_TRUSTED_PROXIES)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        scope["path"] = prefix.added(scope["path"])
        if settings.SECURE_SSL_REDIRECT:
            # People come by HTTPS, and so through a proxy, unless a trusted one says otherwise.
            scope["scheme"] = "https"
        await cast(Application, self._proxies)(scope, receive, send)

    async def _count(self, scope: Message, receive: Receive, send: Send) -> None:
        headers, part = dict(scope["headers"]), prefix.removed(scope["path"]).lstrip("/").partition("/")[0]
        if not self._has_warned and b"x-forwarded-for" in headers:
            self._has_warned = True
            logger.warning("X-Forwarded-For is ignored. If a proxy sends it, name it in AGENTFLOW_TRUSTED_PROXIES.")
        caller, declared = Caller(headers, part), int(headers.get(b"content-length", 0))
        if part in _UNCOUNTED:
            await self._within(_OPEN_LIMIT, caller, declared, scope, receive, send)
            return
        credential, address = caller.credential, _network((scope.get("client") or [""])[0])
        seconds, charged = self._rates.admit(credential, address)
        if seconds:
            detail = "Nothing was changed. Wait a moment, and try again."
            await _refuse(scope, receive, send, Problem(429, detail, headers={"Retry-After": str(math.ceil(seconds))}))
            return
        verdict = scope[VERDICT] = Verdict(is_stranger=charged is None)
        try:
            await self._within(_LIMITS.get(part, _LIMIT), caller, declared, scope, receive, send)
            if verdict.is_stranger and credential:
                # A missing page, a stale form and a wrong scope are all answered without naming anyone.
                with suppress(*DATABASE_LOST):
                    verdict = await caller.look_up()
        finally:
            self._rates.settle(credential, address, charged, verdict)

    async def _within(
        self, limit: tuple[int, str], caller: Caller, declared: int, scope: Message, receive: Receive, send: Send
    ) -> None:
        received = 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            # The body of a GET is thrown away as it comes, while the answer may be on its way.
            if scope["method"] == "GET" or not (refusal := await _why_not(received, limit, caller)):
                return message
            await _refuse(scope, receive, send, refusal)
            return {"type": "http.disconnect"}

        if refusal := await _why_not(declared, limit, caller):
            await _refuse(scope, receive, send, refusal)
        else:
            await self._application(scope, receive_within_limit, send)


_network = functools.lru_cache(maxsize=1024)(network_of)


async def _why_not(size: int, limit: tuple[int, str], caller: Caller) -> Problem | None:
    """Only a body that is too large for a stranger costs a look in the database."""
    most, detail = limit
    try:
        if min(size, most) > _MB and (await caller.look_up()).is_stranger:
            return unauthenticated() if caller.authorization else Problem(413, _NOT_FOR_STRANGERS)
    except DATABASE_LOST:
        return Problem(503, "Nothing was changed. Try again shortly.")
    return Problem(413, detail) if size > most else None


@functools.cache
def _page(status: int, detail: str) -> str:
    return render_to_string("error.html", {"title": _TITLES[status], "detail": detail})


async def _refuse(scope: Message, receive: Receive, send: Send, problem: Problem) -> None:
    if protocols.is_one(scope["path"]):
        body = protocols.as_json_rpc(problem)
        response = HttpResponse(body, content_type="application/json", headers=problem.headers)
    elif prefix.is_for_programs(scope["path"]):
        response = problem.response()
    else:
        response = HttpResponse(_page(problem.status, problem.detail), headers=problem.headers)
    headers = {**response.headers, **middleware.HEADERS, "Content-Length": str(len(response.content))}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": problem.status, "headers": encoded})
    lingers = dict(scope["headers"]).get(b"connection", b"").lower() == b"close" or scope.get("http_version") == "1.0"
    await send({"type": "http.response.body", "body": response.content, "more_body": lingers})
    if lingers:
        # Hanging up on a body that is still arriving resets the connection, and a proxy then loses the answer.
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body", "body": b""})
