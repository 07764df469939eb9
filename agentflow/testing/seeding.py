"""A run's beginning at any step, with what that step would have found in its context."""

import dataclasses
import uuid
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from agentflow.engine import starting
from agentflow.workflow.actions import Action
from agentflow.workflow.context import Decision
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import DefinitionError, InvalidInput

_STATUSES = ("approved", "rejected", "expired", "returned", "answered", "withdrawn")


def beginning(workflow: Workflow[Any], given: object, at: str | None, entry: dict[str, Any]) -> starting.Beginning:
    if not isinstance(workflow, Workflow):
        raise DefinitionError(f"start takes the Workflow or Agent itself, not {workflow!r}.")
    prepared = starting.prepare(workflow, given)
    if at is None:
        if entry:
            raise InvalidInput({next(iter(entry)): "A first step finds none: name a later one with at="})
        return prepared
    if at not in workflow.steps:
        raise InvalidInput({"at": f"{workflow.name!r} has no step {at!r}. It has {', '.join(workflow.steps)}"})
    return dataclasses.replace(prepared, step=at, entry=entry)


def entry(
    result: object,
    result_of: Action | Workflow[Any] | None,
    signal: str | None,
    error: str | None,
    decision: Decision | str | None,
    now: datetime,
) -> dict[str, Any]:
    """As `Transition.enter` takes it."""
    found: dict[str, Any] = {"result": result, "signal": signal}
    if result_of is not None and result is not None:
        found["action" if isinstance(result_of, Action) else "workflow"] = [result_of.name, result_of.version]
    elif signal is None and (isinstance(result, BaseModel) or dataclasses.is_dataclass(result)):
        raise InvalidInput({"result_of": "Name the action or workflow that gives this result, to keep its type"})
    if error is not None:
        found["error"] = {"message": str(error), "cause": getattr(error, "cause", "error")}
    if decision is not None:
        found["decision"] = {**vars(_decision(decision, now)), "action": [None, None]}
    return {name: value for name, value in found.items() if value is not None}


def _decision(given: Decision | str, now: datetime) -> Decision:
    if isinstance(given, Decision):
        return given
    if given not in _STATUSES:
        raise InvalidInput({"decision": f"Give a Decision, or one of {', '.join(_STATUSES)}"})
    by = [] if given in ("expired", "withdrawn") else ["sample-reviewer-1"]
    return Decision(str(uuid.uuid4()), given, by, comment="", at=now, arguments=None)
