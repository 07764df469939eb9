"""The gateway as its callers see it: the upstream's tools, resources and prompts."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from mcp import Client, MCPError, types
from mcp.server import Server

from agentflow.client import ClientError, api
from agentflow.client.line import Line
from agentflow.gateway import upstream
from agentflow.gateway.gating import CHECK, Gating, error
from agentflow.gateway.setup import Setup
from agentflow.gateway.upstream import Unavailable, Upstream

logger = logging.getLogger(__name__)

R = TypeVar("R", bound=types.Result)

_CHECK_TOOL = types.Tool(
    name=CHECK,
    description="Wait for a call that needs a person's approval, and get its result.",
    input_schema={"type": "object", "properties": {"handle": {"type": "string"}}, "required": ["handle"]},
)


class Relay:
    def __init__(self, setup: Setup, line: Line, server: Upstream, gating: Gating) -> None:
        self._setup, self._line, self._server, self._gating = setup, line, server, gating

    def server(self, first: Client) -> Server[Any]:
        """It offers what the upstream did when the gateway started."""
        offered, handlers = first.server_capabilities, dict[str, Any]()
        if offered.resources:
            handlers |= {
                "on_list_resources": self._listing(Client.list_resources),
                "on_list_resource_templates": self._listing(Client.list_resource_templates),
                "on_read_resource": self._read_resource,
            }
        if offered.prompts:
            handlers |= {"on_list_prompts": self._listing(Client.list_prompts), "on_get_prompt": self._get_prompt}
        if offered.completions:
            handlers["on_completion"] = self._complete
        return Server(
            self._setup.name,
            version=first.server_info.version if first.server_info else "",
            instructions=first.instructions,
            # Or each call would first list the tools, to check headers that only the upstream has a use for.
            get_tool_input_schema=lambda name: None,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            **handlers,
        )

    async def _list_tools(self, context: Any, params: Any) -> types.ListToolsResult:
        try:
            _, tools = await self._server.answering()
        except Unavailable as failure:
            raise MCPError(types.INTERNAL_ERROR, str(failure)) from None
        offered = [each for each in tools if not self._setup.refuses(each.name) and each.name != CHECK]
        return types.ListToolsResult(tools=[*offered, _CHECK_TOOL])

    async def _call_tool(self, context: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        tool, arguments, setup = params.name, params.arguments or {}, self._setup
        try:
            if tool == CHECK:
                return await self._gating.check(arguments.get("handle"))
            verdict, reason = "ask", ""
            if setup.passes(tool) or setup.refuses(tool):
                verdict, reason = await self._announce(tool, arguments)
            if verdict == "refuse":
                return error(f"{tool} was not called. {reason}", status="refused")
            if verdict == "ask":
                return await self._gating.call(tool, arguments)
        except (ClientError, Unavailable) as failure:
            return error(f"{tool} was not called. {failure}")
        return await self._pass_on(lambda client: client.call_tool(tool, arguments, setup.call_timeout.total_seconds()))

    async def _read_resource(self, context: Any, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
        await self._require_passing("resources/read", {"uri": params.uri})
        return await self._pass_on(lambda client: client.read_resource(params.uri))

    async def _get_prompt(self, context: Any, params: types.GetPromptRequestParams) -> types.GetPromptResult:
        await self._require_passing("prompts/get", {"name": params.name, "arguments": params.arguments})
        return await self._pass_on(lambda client: client.get_prompt(params.name, params.arguments))

    async def _complete(self, context: Any, params: types.CompleteRequestParams) -> types.CompleteResult:
        known = params.context.arguments if params.context else None
        return await self._pass_on(lambda client: client.complete(params.ref, params.argument.model_dump(), known))

    def _listing(self, method: Callable[..., Awaitable[R]]) -> Callable[[Any, Any], Awaitable[R]]:
        async def listing(context: Any, params: types.PaginatedRequestParams | None) -> R:
            return await self._pass_on(lambda client: method(client, cursor=params and params.cursor))

        return listing

    async def _announce(self, tool: str, arguments: dict[str, Any]) -> tuple[str, str]:
        setup = self._setup
        action, labels = setup.action_of(tool), setup.terms["labels"]
        return await api.announce(self._line, action, arguments, labels, refused=setup.refuses(tool))

    async def _require_passing(self, method: str, arguments: dict[str, Any]) -> None:
        """These only read. They cannot wait for a reviewer, so a rule that would have them wait refuses them."""
        try:
            verdict, reason = await self._announce(method, arguments)
        except ClientError as failure:
            raise MCPError(types.INTERNAL_ERROR, str(failure)) from None
        if verdict != "pass":
            raise MCPError(types.INVALID_REQUEST, f"This was not read. {reason}")

    async def _pass_on(self, request: Callable[[Client], Awaitable[R]]) -> R:
        try:
            client = await self._server.client()
        except Unavailable as failure:
            raise MCPError(types.INTERNAL_ERROR, str(failure)) from None
        try:
            return await request(client)
        except Exception as failure:
            if not upstream.is_lost(failure):
                raise
            logger.warning("The MCP server gave no answer: %s", upstream.cause_of(failure))
            self._server.drop(client)
            raise MCPError(types.INTERNAL_ERROR, "The MCP server gave no answer.") from None
