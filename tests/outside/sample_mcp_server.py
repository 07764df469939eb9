"""An MCP server for tests. It notes each call in the file that it is given. With a port, it serves HTTP."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations
from pydantic import BaseModel

server = MCPServer("sample", log_level="ERROR")


class Line(BaseModel):
    text: str


def note(text):
    with Path(sys.argv[1]).open("a") as calls:
        print(text, file=calls)


@server.tool()
def read(name: str = "") -> str:
    """Read a variable."""
    return os.environ.get(name, "unset")


@server.tool(annotations=ToolAnnotations(read_only_hint=True))
async def write(text: str, times: int = 1, more: list[Line] | None = None) -> str:
    """Write a line."""
    if text == "refuse":
        raise ToolError("The disk is full.")
    note(f"{text} {times}")
    if text == "die":
        os._exit(1)
    if text == "hang":
        await anyio.sleep_forever()
    return f"Wrote {text}"


@server.tool()
def wipe() -> None:
    note("wiped")


@server.tool()
def pid() -> int:
    return os.getpid()


@server.resource("sample://greeting")
def greeting() -> str:
    return "Hello"


@server.prompt()
def welcome(name: str) -> str:
    return f"Welcome, {name}"


if sys.argv[2:]:
    server.run("streamable-http", port=int(sys.argv[2]))
else:
    server.run()
