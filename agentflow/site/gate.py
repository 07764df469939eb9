"""The limits on rate and size. Django reads a whole body before it looks at who sent it, so they stand in front."""

import functools
import hashlib
import logging
import math
from collections.abc import Mapping
from typing import Any, cast

from django.conf import settings
from django.http import HttpResponse, parse_cookie
from django.template.loader import render_to_string
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from agentflow.accounts.addresses import network_of
from agentflow.interfaces.problems import Problem
from agentflow.live.holding import Application, Message, Receive, Send
from agentflow.site import middleware
from agentflow.site.rates import VERDICT, Rates, Verdict

logger = logging.getLogger(__name__)

_MB = 1024 * 1024
_LIMIT = 200 * _MB, "A file can have 20 MB, and a request 200 MB."
_STRANGERS_LIMIT = _MB, "Without a token, or without signing in, a request can have 1 MB."
_FORM_LIMIT = 51 * _MB, "A file can have 20 MB, and the files of one answer 50 MB."
_LIMITS = {
    "webhooks": (_MB, "A webhook's body can have 1 MB."),
    "api": (30 * _MB, "A body can have 30 MB, and a file in it 20 MB."),
    "answer": _FORM_LIMIT,
    "inbox": _FORM_LIMIT,
}
"""By the first part of the path."""
_WITHOUT_ACCOUNTS = ("webhooks", "answer")
_UNCOUNTED = ("healthz", "readyz", "static")
_TITLES = {413: "That is too much at once", 429: "That is too many requests"}


class Gate:
    def __init__(self, application: Application) -> None:
        self._application = application
        self._rates = Rates(settings.AGENTFLOW_REQUESTS_PER_MINUTE)
        self._proxies = ProxyHeadersMiddleware(cast(Any, self._count), settings.AGENTFLOW_TRUSTED_PROXIES)
        self._has_warned = bool(settings.AGENTFLOW_TRUSTED_PROXIES)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        if settings.SECURE_SSL_REDIRECT:
            # People come by HTTPS, and so through a proxy, unless a trusted one says otherwise.
            scope["scheme"] = "https"
        await cast(Application, self._proxies)(scope, receive, send)

    async def _count(self, scope: Message, receive: Receive, send: Send) -> None:
        headers, part = dict(scope["headers"]), scope["path"].lstrip("/").partition("/")[0]
        if not self._has_warned and b"x-forwarded-for" in headers:
            self._has_warned = True
            logger.warning("X-Forwarded-For is ignored. If a proxy sends it, name it in AGENTFLOW_TRUSTED_PROXIES.")
        credential = _credential(headers, part)
        limit = _LIMITS.get(part, _LIMIT) if credential or part in _WITHOUT_ACCOUNTS else _STRANGERS_LIMIT
        declared = int(headers.get(b"content-length", 0))
        if part in _UNCOUNTED:
            await self._within(_STRANGERS_LIMIT, declared, scope, receive, send)
            return
        address = _network((scope.get("client") or [""])[0])
        seconds, charged = self._rates.admit(credential, address)
        if seconds:
            detail = "Nothing was changed. Wait a moment, and try again."
            await _refuse(scope, send, 429, detail, {"Retry-After": str(math.ceil(seconds))})
            return
        verdict = scope[VERDICT] = Verdict(is_stranger=charged is None)
        try:
            await self._within(limit, declared, scope, receive, send)
        finally:
            self._rates.settle(credential, address, charged, verdict)

    async def _within(
        self, limit: tuple[int, str], declared: int, scope: Message, receive: Receive, send: Send
    ) -> None:
        (most, refusal), received = limit, 0

        async def receive_within_limit() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            # The body of a GET is thrown away as it comes, while the answer may be on its way.
            if received <= most or scope["method"] == "GET":
                return message
            await _refuse(scope, send, 413, refusal)
            return {"type": "http.disconnect"}

        if declared > most:
            await _refuse(scope, send, 413, refusal)
        else:
            await self._application(scope, receive_within_limit, send)


_network = functools.lru_cache(maxsize=1024)(network_of)


def _credential(headers: Mapping[bytes, bytes], part: str) -> bytes:
    """A digest of the token or the session's key, whether or not it is a real one. Empty if there is neither."""
    given = headers.get(b"authorization", b"") if part == "api" else b""
    if not given and part not in _WITHOUT_ACCOUNTS:
        cookies = parse_cookie(headers.get(b"cookie", b"").decode("latin-1"))
        given = cookies.get(settings.SESSION_COOKIE_NAME, "").encode()
    return given and hashlib.sha256(given).digest()


@functools.cache
def _page(status: int, detail: str) -> str:
    return render_to_string("error.html", {"title": _TITLES[status], "detail": detail})


async def _refuse(scope: Message, send: Send, status: int, detail: str, more: Mapping[str, str] = {}) -> None:
    if scope["path"].startswith(("/api/", "/webhooks/")):
        response = Problem(status, detail).response()
    else:
        response = HttpResponse(_page(status, detail))
    headers = {**response.headers, **middleware.HEADERS, **more, "Content-Length": str(len(response.content))}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    await send({"type": "http.response.body", "body": response.content})
