"""How calls, choices and reviewers' decisions are put to a model."""

from collections.abc import Mapping
from typing import Any

from agentflow.agents import transcript
from agentflow.agents.state import Owed, Realized, TurnedDown
from agentflow.workflow.context import Decision, Write
from audit import editing

_LONGEST_ARGUMENTS = 300


def describe(call: Owed | Realized | TurnedDown | Write) -> str:
    written = ", ".join(f"{name}={transcript.as_json(value)}" for name, value in call.arguments.items())
    return f"{call.action}({transcript.cut(written, _LONGEST_ARGUMENTS)})"


def unchangeable(name: str, accepted: Mapping[str, Any]) -> str:
    return f"{name} was accepted as {transcript.as_json(accepted[name])}, and cannot be changed."


def rejection(decision: Decision) -> str:
    reason = f"The reason: {decision.comment}" if decision.comment else "No reason was given."
    return f"A reviewer rejected the call, so it did not run. {reason}"


def edit(decision: Decision | None) -> str | None:
    # A second edit can have put back what the first changed.
    if not (decision and (old := decision.edited_from) and (new := decision.arguments) and old != new):
        return None
    changes = ", ".join(
        f"{name} from {transcript.as_json(old[name])} to {transcript.as_json(new[name])}"
        for name in editing.changed_names(old, new)
    )
    return f"A reviewer changed {changes}. Do not ask again for what you wrote, or make up the difference."
