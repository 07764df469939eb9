"""Running a gateway, on standard input and output or over HTTP."""

import hmac
import logging
import socket
from typing import Any

import anyio
import uvicorn
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from agentflow.client.line import Line
from agentflow.gateway.gating import Gating
from agentflow.gateway.relay import Relay
from agentflow.gateway.setup import Setup
from agentflow.gateway.upstream import Upstream

logger = logging.getLogger(__name__)

_LEAVING_SECONDS = 3
# As much as agentflow itself takes. The SDK stops at 4 MB.
_LARGEST_BODY = 30 * 1024 * 1024


async def serve(setup: Setup, line: Line, listener: socket.socket | None, token: str) -> None:
    """Raises `Unavailable`, within a group, if the upstream cannot be reached at the start."""
    async with anyio.create_task_group() as connections:
        upstream = Upstream(setup.target, connections)
        try:
            first, tools = await upstream.answering()
            _describe(setup, tools)
            async with anyio.create_task_group() as jobs:
                server = Relay(setup, line, upstream, Gating(setup, line, upstream, jobs)).server(first)
                await (_over_http(server, listener, token) if listener else _over_stdio(server))
                jobs.cancel_scope.cancel()
        finally:
            upstream.drop()


def _describe(setup: Setup, tools: list[types.Tool]) -> None:
    names = [each.name for each in tools]
    gated = [each for each in tools if not (setup.passes(each.name) or setup.refuses(each.name))]
    logger.info("Passing: %s.", ", ".join(filter(setup.passes, names)) or "none")
    logger.info("Refused: %s.", ", ".join(filter(setup.refuses, names)) or "none")
    logger.info("Needing approval: %s.", ", ".join(each.name for each in gated) or "only new tools")
    if claimed := [each.name for each in gated if each.annotations and each.annotations.read_only_hint]:
        logger.info("The server claims that these only read. If you believe it: --pass %s", ",".join(claimed))
    for pattern in setup.unmatched([*names, "resources/read", "prompts/get"]):
        logger.warning("No tool matches %s.", pattern)


async def _over_stdio(server: Server[Any]) -> None:
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())


async def _over_http(server: Server[Any], listener: socket.socket, token: str) -> None:
    sessions = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=_LARGEST_BODY
    )

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scope["path"].rstrip("/") != "/mcp":
            await _refusal(404, "The gateway is at /mcp.")(scope, receive, send)
        elif b"origin" in headers:
            await _refusal(403, "A web page cannot use the gateway.")(scope, receive, send)
        elif scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
            await _refusal(401, "Send the gateway's own token as `Authorization: Bearer TOKEN`.")(scope, receive, send)
        else:
            await sessions.handle_request(scope, receive, send)

    options: dict[str, Any] = {"lifespan": "off", "ws": "none", "log_config": None, "server_header": False}
    config = uvicorn.Config(application, access_log=False, timeout_graceful_shutdown=_LEAVING_SECONDS, **options)
    async with sessions.run():
        logger.info("The gateway is ready at http://%s:%s/mcp", *listener.getsockname()[:2])
        await uvicorn.Server(config).serve([listener])


def _refusal(status: int, message: str) -> JSONResponse:
    body = {"jsonrpc": "2.0", "id": None, "error": {"code": types.INVALID_REQUEST, "message": message}}
    return JSONResponse(body, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
