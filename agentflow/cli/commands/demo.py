"""The command `agentflow demo`: `up` with the examples, and then the sample accounts and work."""

import json
import os
import subprocess
from argparse import Namespace
from collections.abc import Mapping

from agentflow.cli.commands import up
from agentflow.cli.supervising.child import python_module
from agentflow.examples.rulebook import RULES, SCRIPT
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

# What stands in for a model costs nothing. These invented prices give the pages of costs something to add up.
_SAMPLE_PRICES = json.dumps({name: {"input": "3", "output": "15"} for name in (RULES, SCRIPT)})


def demo(options: Namespace) -> None:
    up.run(
        Home.demo(),
        host=options.host,
        port=options.port,
        workflows=["agentflow.examples", *options.workflows],
        environment={"AGENTFLOW_DEMO": "1", "AGENTFLOW_PRICES": os.environ.get("AGENTFLOW_PRICES") or _SAMPLE_PRICES},
        on_ready=_seed,
    )


def _seed(variables: Mapping[str, str]) -> None:
    # In a process of its own, so that the supervisor never loads Django; and in a session of its own, so that Ctrl-C
    # reaches it only through the supervisor.
    command = python_module("agentflow", "seed-demo")
    if subprocess.run(command, env={**os.environ, **variables}, start_new_session=True).returncode > 0:
        raise SetupError("The demo's samples could not be made: see the output above.")
