"""The routes of MCP and A2A, beside Django. Each SDK is optional and large, and is loaded at its first request."""

import asyncio
import importlib
import json
from types import ModuleType

from django.conf import settings
from django.http.request import split_domain_port, validate_host

from agentflow.interfaces.problems import Problem
from agentflow.interfaces.visits import Visit
from agentflow.live.holding import Application, Holding, Message, Receive, Send
from agentflow.site.web import middleware, prefix
from agentflow.site.web.rates import VERDICT
from agentflow.telemetry import requests

_CARD = "/.well-known/agent-card.json"
_ROUTES = {"/mcp": "mcp", "/a2a": "a2a", _CARD: "a2a"}
_INVALID_REQUEST, _INTERNAL_ERROR = -32600, -32603


class Protocols:
    def __init__(self, holding: Holding) -> None:
        self._rest: Application = holding
        self._listener = holding.listener
        self._loaded: dict[str, ModuleType] = {}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        route = prefix.removed(scope["path"]).removesuffix("/")
        if route not in _ROUTES:
            await self._rest(scope, receive, send)
            return
        requests.name_route(scope, settings.AGENTFLOW_PREFIX + route)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                given = {name.lower() for name, _ in message["headers"]}
                ours = [(name.lower().encode(), value.encode()) for name, value in middleware.HEADERS.items()]
                message["headers"] = [*message["headers"], *(each for each in ours if each[0] not in given)]
            await send(message)

        try:
            visit = await self._admit(scope, is_open=route == _CARD)
            protocol = await self._load(_ROUTES[route])
        except Problem as problem:
            await refuse(problem, send_guarded)
        else:
            await (protocol.answer_card if route == _CARD else protocol.answer)(visit, scope, receive, send_guarded)

    async def _admit(self, scope: Message, *, is_open: bool) -> Visit | None:
        headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
        if not validate_host(split_domain_port(headers.get("host", ""))[0], map(str, settings.ALLOWED_HOSTS)):
            raise Problem(400, "This host is not the one in AGENTFLOW_URL.")
        if headers.get("origin", settings.AGENTFLOW_URL) != settings.AGENTFLOW_URL:
            raise Problem(403, "Another site's pages cannot use this route.")
        if settings.SECURE_SSL_REDIRECT and scope["scheme"] != "https":
            raise Problem(400, f"Use {settings.AGENTFLOW_URL}.")
        if is_open and "authorization" not in headers:
            return None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        visit, verdict = Visit(token.strip() if scheme.lower() == "bearer" else "", self._listener), scope[VERDICT]
        try:
            verdict.account, verdict.is_stranger = await visit.do(None, lambda account: account.pk), False
        except Problem as problem:
            verdict.is_stranger = problem.status == 401
            raise
        return visit

    async def _load(self, name: str) -> ModuleType:
        if name not in self._loaded:
            try:
                module = await asyncio.to_thread(importlib.import_module, f"agentflow.interfaces.{name}.serving")
            except ImportError:
                raise Problem(501, f"This installation of agentflow lacks its extra `{name}`.") from None
            self._loaded[name] = module
        return self._loaded[name]


def is_one(path: str) -> bool:
    return prefix.removed(path).removesuffix("/") in _ROUTES


def as_json_rpc(problem: Problem) -> bytes:
    """Both protocols are JSON-RPC, and a refusal that comes before the body is read has no id."""
    error = {"code": _INTERNAL_ERROR if problem.status >= 500 else _INVALID_REQUEST, "message": problem.detail}
    return json.dumps({"jsonrpc": "2.0", "id": None, "error": error}).encode()


async def refuse(problem: Problem, send: Send) -> None:
    body = as_json_rpc(problem)
    headers = {**problem.headers, "Content-Type": "application/json", "Content-Length": str(len(body))}
    encoded = [(name.encode(), value.encode()) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": problem.status, "headers": encoded})
    await send({"type": "http.response.body", "body": body})
