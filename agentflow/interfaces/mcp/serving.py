"""Answering one MCP request. Nothing is kept between two, so any web process can answer any."""

import json
import logging
from functools import cache, partial
from typing import Any

from mcp import MCPError, types
from mcp.server import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError

from agentflow.accounts.scopes import Scope
from agentflow.interfaces.mcp import tools
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.visits import Visit
from agentflow.live.holding import Message, Receive, Send
from agentflow.workflow.errors import InvalidInput
from audit import release
from audit.text import storable

logging.getLogger("mcp").setLevel(logging.WARNING)

_INSTRUCTIONS = (
    "Ask people to approve your risky calls, and start durable workflows. No tool here can approve anything."
)
_LARGEST_BODY = 30 * 1024 * 1024


async def answer(visit: Visit, scope: Message, receive: Receive, send: Send) -> None:
    server: Server[Any] = Server(
        "agentflow",
        version=release.version(),
        instructions=_INSTRUCTIONS,
        get_tool_input_schema=lambda name: None,
        on_list_tools=_list_tools,
        on_call_tool=partial(_call_tool, visit),
    )
    sessions = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=_LARGEST_BODY, json_cancel_on_disconnect=True
    )
    async with sessions.run():
        await sessions.handle_request(scope, receive, send)


async def _list_tools(context: Any, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
    if params and params.cursor:
        raise MCPError(types.INVALID_PARAMS, "There is no such cursor. All the tools are on the first page.")
    return types.ListToolsResult(tools=_listed())


@cache
def _listed() -> list[types.Tool]:
    return [
        types.Tool(
            name=name,
            description=tool.run.__doc__,
            input_schema={key: item for key, item in tool.takes.model_json_schema().items() if key != "description"},
            annotations=types.ToolAnnotations(read_only_hint=tool.is_read_only, open_world_hint=False),
        )
        for name, tool in tools.TOOLS.items()
    ]


async def _call_tool(visit: Visit, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
    if (tool := tools.TOOLS.get(params.name)) is None:
        raise MCPError(types.INVALID_PARAMS, f"There is no such tool. There are {', '.join(tools.TOOLS)}.")
    try:
        given = tool.takes.model_validate(params.arguments or {})
        if isinstance(given, tools.Check):
            told = await _check(visit, given)
        else:
            told = await visit.do(tool.scope, lambda account: tool.run(account, given))
    except ValidationError as error:
        return _refusal(str(InvalidInput.from_pydantic(error)))
    except Problem as problem:
        return _refusal(problem.detail)
    # The SDK cannot write half a character.
    text = storable(json.dumps(told, ensure_ascii=False))
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=json.loads(text))


async def _check(visit: Visit, given: tools.Check) -> dict[str, Any]:
    scope = Scope.READ_RUNS if given.handle.startswith(tools.RUN) else Scope.READ_OBLIGATIONS
    readings = visit.watch(
        scope, tools.id_in(given.handle), lambda account: tools.check(account, given), given.wait_seconds
    )
    async for told in readings:
        if told["status"] not in ("pending", "ready", "running", "waiting") or "signals" in told:
            break
    return told


def _refusal(why: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=storable(why[:2000]))], is_error=True)
