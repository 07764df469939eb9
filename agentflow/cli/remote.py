"""What the commands share that go through the API, as an agent, and so can run on any machine."""

import os
from argparse import Namespace
from typing import Any

from agentflow.client import ClientError
from agentflow.client.asynchronous import PATIENCE
from agentflow.client.line import Line
from agentflow.site.configuration import variables
from agentflow.site.configuration.home import Home


def line(kind: type[Line]) -> Line:
    """To AGENTFLOW_URL, or else to the `up` that runs on this machine."""
    variables.tidy()
    running = (home.running() or {} for home in (Home.default(), Home.demo()))
    url = os.environ.get("AGENTFLOW_URL") or next(filter(None, (each.get("AGENTFLOW_URL") for each in running)), None)
    return kind(url, None, PATIENCE)


def terms(options: Namespace) -> dict[str, Any]:
    labels = dict(each.partition("=")[::2] for each in options.labels)
    if not all([*labels, *labels.values()]):
        raise ClientError("A label is a name and a value, as in --label customer=acme.")
    given = {name: getattr(options, name) for name in ("reviewers", "quorum", "timeout", "requested_by", "by_rule")}
    return given | {"labels": labels}
