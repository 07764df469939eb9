"""Reaching an MCP server, by a command or at an address, and keeping one connection to it."""

import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

import anyio
import httpx2
from anyio.abc import TaskGroup, TaskStatus
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, RequestTimeoutError

logger = logging.getLogger(__name__)

CONNECT_SECONDS = 60
_MOST_PAGES = 100
_NOT_TAKEN_UP = (types.INVALID_PARAMS, types.METHOD_NOT_FOUND, types.INVALID_REQUEST)


class Unavailable(Exception):
    """No call has reached it."""


@dataclass(frozen=True)
class Target:
    url: str = ""
    token: str = field(default="", repr=False)
    command: Sequence[str] = ()
    environment: Mapping[str, str] = field(default_factory=dict, repr=False)


@asynccontextmanager
async def connected(target: Target) -> AsyncIterator[Client]:
    """It speaks whichever revision the server does. Results are passed on as they are, and nothing is cached."""
    async with AsyncExitStack() as stack:
        server: Any
        if target.url:
            headers = {"Authorization": f"Bearer {target.token}"} if target.token else {}
            is_local = httpx2.URL(target.url).host in ("localhost", "127.0.0.1", "::1")
            http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=10), trust_env=not is_local)
            await stack.enter_async_context(http)
            server = streamable_http_client(target.url, http_client=http, keep_open_on_network_error=True)
        else:
            program, *arguments = target.command
            server = StdioServerParameters(command=program, args=arguments, env=dict(target.environment))
        client = Client(server, cache=None, validate_tool_results=False, read_timeout_seconds=CONNECT_SECONDS)
        yield await stack.enter_async_context(client)


async def all_tools(client: Client) -> list[types.Tool]:
    tools, cursor = [], None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if (cursor := page.next_cursor) is None:
            break
    return tools


def is_lost(error: BaseException) -> bool:
    return isinstance(error, ConnectionClosedError | RequestTimeoutError) or not isinstance(error, MCPError)


def was_not_taken_up(error: BaseException) -> bool:
    """After any other error, the tool may have run."""
    return isinstance(error, MCPError) and not is_lost(error) and error.code in _NOT_TAKEN_UP


def first_of(error: BaseException) -> BaseException:
    return first_of(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def cause_of(error: BaseException) -> str:
    error = first_of(error)
    return str(getattr(error, "strerror", None) or error) or type(error).__name__


def text_of(result: types.CallToolResult) -> str:
    return "\n".join(each.text if isinstance(each, types.TextContent) else f"[{each.type}]" for each in result.content)


class Upstream:
    """The connection lives in a task of its own, so that its end takes no request with it."""

    def __init__(self, target: Target, tasks: TaskGroup) -> None:
        self._target, self._tasks = target, tasks
        self._client: Client | None = None
        self._dropped, self._one_at_a_time = anyio.Event(), anyio.Lock()

    async def client(self) -> Client:
        if self._client is None:
            async with self._one_at_a_time:
                self._client = self._client or await self._connect()
        return self._client

    async def answering(self) -> tuple[Client, list[types.Tool]]:
        """With its tools. A server that has died meanwhile is started again, before anything rests on it."""
        for _ in range(2):
            client = await self.client()
            try:
                return client, await all_tools(client)
            except Exception as error:
                self.drop(client)
                cause = cause_of(error)
        raise Unavailable(f"The MCP server does not list its tools: {cause}")

    def drop(self, client: Client | None = None) -> None:
        if client in (None, self._client):
            self._client = None
            self._dropped.set()

    async def _connect(self) -> Client:
        self._dropped = anyio.Event()
        outcome: Client | Exception = await self._tasks.start(self._keep, self._dropped)
        if isinstance(outcome, Exception):
            raise Unavailable(f"The MCP server cannot be reached: {cause_of(outcome)}")
        return outcome

    async def _keep(self, dropped: anyio.Event, *, task_status: TaskStatus[Client | Exception]) -> None:
        client = None
        try:
            async with connected(self._target) as client:
                task_status.started(client)
                await dropped.wait()
        except Exception as error:
            if client is None:
                task_status.started(error)
            else:
                logger.warning("The connection to the MCP server ended: %s", cause_of(error))
                self.drop(client)
