"""`agentflow gateway`: stand in front of an MCP server. It needs only the API."""

import asyncio
import importlib.util
import logging
import os
import signal
from argparse import Namespace

from agentflow.cli import remote
from agentflow.cli.supervising import ports
from agentflow.client import ClientError
from agentflow.client.functions import finish
from agentflow.client.line import BlockingLine, Line
from agentflow.site.errors import SetupError


def gateway(options: Namespace) -> None:
    if importlib.util.find_spec("mcp") is None:
        raise SetupError("The gateway needs the extra `mcp`: install agentflow as `pip install '/path/to/it[mcp]'`.")
    from agentflow.gateway import serving, upstream
    from agentflow.gateway.setup import Setup

    logging.basicConfig(format="%(message)s", level=logging.WARNING)
    logging.getLogger("agentflow.gateway").setLevel(logging.INFO)
    words = options.upstream[1:] if options.upstream[:1] == ["--"] else options.upstream
    if not words:
        raise SetupError("Name the MCP server after --: its command, or its address.")
    try:
        terms, line = remote.terms(options), remote.line(Line)
        # So that a wrong token shows now, and not at a model's first call.
        finish(remote.line(BlockingLine).exchange("/obligations", query={"limit": 1}))
    except ClientError as error:
        raise SetupError(str(error)) from None
    if words[0].startswith(("http://", "https://")):
        target = upstream.Target(url=words[0], token=os.environ.get("AGENTFLOW_UPSTREAM_TOKEN", ""))
    else:
        inherited = {name: value for name, value in os.environ.items() if not name.startswith("AGENTFLOW_")}
        target = upstream.Target(command=words, environment=inherited)
    setup = Setup(
        name=options.name,
        target=target,
        terms=terms,
        passing=options.passing,
        refused=options.refused,
        is_editable=options.editable,
        hold=options.hold,
        call_timeout=options.call_timeout,
    )
    listener = options.port and ports.listen(options.host, options.port)
    if listener:
        # Uvicorn raises the signal again once it has stopped, and calls that are under way must still be reported.
        signal.signal(signal.SIGTERM, lambda *_: None)
    try:
        asyncio.run(serving.serve(setup, line, listener, os.environ["AGENTFLOW_TOKEN"].removeprefix("Bearer ")))
    except* upstream.Unavailable as failures:
        raise SetupError(upstream.cause_of(failures)) from None
