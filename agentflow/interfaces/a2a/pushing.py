"""Push notifications: whom a caller wants told of its task, and what they are sent."""

import re
import uuid
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from agentflow.engine.models import Run, Stand
from agentflow.interfaces.a2a import tasks
from agentflow.interfaces.callbacks import subscribing
from agentflow.interfaces.callbacks.delivering import News
from agentflow.interfaces.callbacks.models import Callback
from agentflow.interfaces.problems import invalid
from audit import wire

_FOR_A_HEADER = re.compile(r"[ -~]{0,4000}")
_WITH_CHILDREN = timedelta(seconds=5)


def target_of(config: Mapping[str, Any]) -> dict[str, Any]:
    authentication = config.get("authentication", {})
    texts = {"id": config.get("id", ""), "token": config.get("token", ""), **authentication}
    if unfit := [name for name, text in texts.items() if not _FOR_A_HEADER.fullmatch(text)]:
        raise invalid({unfit[0]: "Must be up to 4,000 printable ASCII characters"})
    url = subscribing.require_allowed(config.get("url", ""), "url")
    return {
        "id": texts["id"] or str(uuid.uuid4()),
        "url": url,
        "token": texts["token"],
        "authentication": authentication,
    }


def describe(run: Run, target: Mapping[str, Any]) -> dict[str, Any]:
    """Its credentials go in, and never come out."""
    scheme = target["authentication"].get("scheme")
    shown = {"id": target["id"], "taskId": str(run.id), "url": target["url"], "token": target["token"]}
    return shown | ({"authentication": {"scheme": scheme}} if scheme else {})


def news(callback: Callback) -> News:
    run, target = callback.run, callback.target
    assert run is not None
    task, headers = tasks.describe(run, history=0), {"Content-Type": "application/a2a+json"}
    if target["token"]:
        headers["X-A2A-Notification-Token"] = target["token"]
    if credentials := target["authentication"].get("credentials"):
        headers["Authorization"] = f"{target['authentication'].get('scheme', 'Bearer')} {credentials}"
    return News(
        tasks.stands_for(task),
        wire.encode({"task": task}),
        headers,
        seen=None if run.is_finished else run.seq,
        look_again=_WITH_CHILDREN if run.stand == Stand.CHILD and not run.is_finished else None,
    )
