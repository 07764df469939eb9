"""What a step finds in its context: read from the run's row or from history, and given its types back."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from agentflow.engine import children
from agentflow.engine.models import Effect, Run
from agentflow.engine.reviews import asking
from agentflow.engine.statuses import Status
from agentflow.engine.versions import catalog
from agentflow.workflow import schemas, state
from agentflow.workflow.actions import actions
from agentflow.workflow.context import Context, Decision, Failure
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from approvals.models import Obligation
from audit import codec
from audit.models import Event
from audit.sensitive import masks


@dataclass(frozen=True)
class _FinalState:
    workflow: str
    version: int
    tree: codec.Tree


def load(run: Run) -> dict[str, Any]:
    """The run's entry, with all that it refers to. Children's states are read here, and stored only once."""
    entry = run.entry
    if "children" in entry:
        parent_id, first, last = entry["children"]
        spawned = Run.objects.filter(parent_id=parent_id, ordinal__range=(first, last)).select_related("keyring")
        outcomes = {child.ordinal: _outcome(child) for child in spawned}
        never = Failure("It was not started, because another child did not complete.", "not_started")
        entry["outcomes"] = [outcomes.get(ordinal, never) for ordinal in range(first, last + 1)]
    elif "workflow" in entry:
        # An eval's case has no child run, and gives that one's final state itself.
        entry["outcomes"] = [_FinalState(*entry["workflow"], tree=codec.pack(entry["result"]))]  # type: ignore[misc]
    return entry


def recall(run: Run, entered: Event) -> dict[str, Any]:
    """The entry with which a step was entered at that event."""
    entry = dict(entered.read(run.cipher).data.get("entry", {}))
    if entered.kind == "run.started":
        return entry
    if effect_id := entry.get("effect"):
        entry["result"] = Effect.objects.select_related("run__keyring").get(id=effect_id).outcome.get("result")
    if sent := entry.get("sent"):
        trail, seq = sent
        sender = Run.objects.select_related("keyring").get(id=trail)
        entry["result"] = Event.objects.get(trail=trail, seq=seq).read(sender.cipher).data["payload"]
    if obligation_id := entry.pop("obligation", None):
        obligation = Obligation.objects.get(id=obligation_id)
        entry["decision"] = asking.summary(obligation, withdrawn="signal" in entry)
        if "model" in entry:
            entry["result"] = asking.answer_to(obligation)
    return entry


def context_for(workflow: Workflow[Any], run: Run, entry: dict[str, Any], now: datetime) -> Context:
    """Runs the author's validators. Raises InvalidInput."""
    return Context(
        run_id=str(run.id),
        step=run.step,
        now=now,
        attempt=run.attempts,
        key=run.key,
        requested_by=run.requested_by or None,
        labels=dict(run.labels),
        result=_typed_result(workflow, entry),
        signal=entry.get("signal"),
        decision=_decision(**entry["decision"]) if "decision" in entry else None,
        error=Failure(**entry["error"]) if "error" in entry else None,
    )


def _outcome(child: Run) -> _FinalState | Failure:
    if child.status == Status.COMPLETED:
        final = child.read_state()
        if child.mask:
            masks.watch(child.mask.within(final.value))
        return _FinalState(child.workflow, child.version, final.tree)
    return children.failure_of(child)


def _typed_result(workflow: Workflow[Any], entry: dict[str, Any]) -> Any:
    result = entry.get("result")
    if "outcomes" in entry:
        typed = [each if isinstance(each, Failure) else _typed_state(each) for each in entry["outcomes"]]
        return typed if entry.get("many") else typed[0]
    if "signal" in entry:
        return workflow.read_signal(entry["signal"], result)
    if "model" in entry:
        if (model := schemas.find_model(entry["model"])) is None:
            raise InvalidInput({"": f"The type of the answer, {entry['model']}, is not loaded"})
        return state.from_tree(model, codec.pack(result))
    if "action" in entry:
        name, version = entry["action"]
        if action := actions.get(name, version) or actions.newest().get(name):
            return action.restore_result(result)
    return result


def _typed_state(final: _FinalState) -> BaseModel:
    if (found := catalog.route(final.workflow, final.version)) is None:
        raise InvalidInput({"": f"A child ended in version {final.version} of {final.workflow!r}, with no migration"})
    workflow, route = found
    typed: BaseModel = state.from_tree(workflow.state, route.tree(final.tree))
    return typed


def _decision(*, action: list[Any], arguments: dict[str, Any] | None, **settled: Any) -> Decision:
    # If the action has changed since, what was decided on has not, and is given as it was stored.
    if declared := actions.get(*action):
        with suppress(InvalidInput):
            arguments = declared.restore(codec.encode(arguments))
            if original := settled.get("edited_from"):
                settled["edited_from"] = declared.restore(codec.encode(original))
    return Decision(arguments=arguments, **settled)
