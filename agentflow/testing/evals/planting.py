"""Starting a run where a case says: with its state, what its step is given, its messages and its ledger."""

import dataclasses
import uuid
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from agentflow.accounts import people
from agentflow.agents import transcript
from agentflow.agents.agent import Agent
from agentflow.agents.state import AgentState, Window
from agentflow.engine import contexts, starting, transition
from agentflow.engine.calls import effects
from agentflow.engine.models import Run
from agentflow.engine.statuses import EffectStatus
from agentflow.engine.transition import Transition
from agentflow.evals import checking
from agentflow.evals.cases import Case, Earlier
from agentflow.testing import seeding
from agentflow.workflow.actions import actions
from agentflow.workflow.files import noticing_files, unstored
from audit import attachments, clock, codec

_REVIEWER = "sample-reviewer-1"


def plant(case: Case) -> Run:
    workflow, state, step = checking.workflow_of(case), checking.state_of(case), case.step
    messages = {}
    if isinstance(workflow, Agent) and isinstance(state, AgentState):
        step = step or next(iter(workflow.desks.values())).part("think")
        messages = dict(enumerate(_messages(case, state), 1))
        state.window = _window(messages)
        state.listening = case.state.get("listening", workflow.conversation is not None)
    entry = checking.entry_of(case)
    if decision := entry.get("decision"):
        decision |= {"obligation": str(uuid.uuid4()), "at": decision["at"] or clock.now()}
    with noticing_files() as files:
        entry = codec.decode(codec.encode(entry))
    beginning = seeding.beginning(workflow, state, step or workflow.first_step, entry)
    beginning = dataclasses.replace(beginning, files={**beginning.files, **unstored(files)})
    named = {"key": case.key, "requested_by": case.requested_by, "labels": case.labels}
    run, _ = starting.start(workflow, beginning, started_by=people.OWNER, **named)  # type: ignore[arg-type]
    with transition.changing(run.id) as t:
        for earlier in case.ledger:
            _enter(t, earlier)
        if messages:
            contexts.append(
                t, {at: codec.encode({"format": transcript.FORMAT, **each}) for at, each in messages.items()}
            )
            t.append("step.entered", about=t.run.step)
    return t.run


def _messages(case: Case, state: AgentState) -> Iterator[dict[str, Any]]:
    yield {"role": "user", "text": state.prompt}
    unanswered: list[str] = []
    for index, given in enumerate(case.messages):
        message: dict[str, Any] = {"role": given.role, "text": transcript.as_text(given.text)}
        if given.role == "assistant":
            unanswered = [call.name for call in given.calls]
            calls = [
                transcript.tool_call(f"call_{index}_{number}", call.name, transcript.as_text(call.arguments))
                for number, call in enumerate(given.calls)
            ]
            message |= {"by": "The case", "calls": calls, "native": None}
        elif given.role == "tool":
            message |= {"name": unanswered.pop(0), "outcome": given.outcome}
        elif given.role == "summary":
            message |= {"by": "The case", "last": 0}
        yield message | ({"automatic": True} if given.automatic else {})


def _window(messages: dict[int, dict[str, Any]]) -> Window:
    def last(role: str) -> int | None:
        found = (at for at, each in messages.items() if at > 1 and each["role"] == role and "automatic" not in each)
        return max(found, default=None)

    return Window(heard=last("user"), summary=last("summary"))


def _enter(t: Transition, earlier: Earlier) -> None:
    """As a real call would have left it. So its business key is taken, and a rollback undoes it."""
    action = actions.newest()[earlier.name]
    call = action.call(**earlier.arguments)
    attachments.store(t.run.keyring, call.files)
    effect = effects.intend(t, call)
    if earlier.approved or earlier.edited_from or earlier.has("rejected"):
        decision = _decision(earlier, codec.decode(call.encoded), t.now) | {"action": [action.name, action.version]}
        effect.decision_box = t.run.cipher.write(decision, effect.place("decision"))
    if earlier.has("rejected"):
        effects.drop(t, effect, "rejected", "It was not approved.")
    elif earlier.has("error"):
        effects.drop(t, effect, earlier.cause, earlier.error)
    else:
        effects.reserve_once(t, effect)
        effect.status, effect.attempts, effect.started_at = EffectStatus.STARTED.value, 1, t.now
        with noticing_files() as files:
            result = codec.decode(codec.encode(checking.result_of(action, earlier.result)))
        attachments.store(t.run.keyring, unstored(files))
        effects.succeed(t, effect, {"result": result})


def _decision(earlier: Earlier, arguments: dict[str, Any], now: datetime) -> dict[str, Any]:
    original = earlier.edited_from and actions.newest()[earlier.name].call(**earlier.edited_from)
    return {
        "obligation": str(uuid.uuid4()),
        "status": "rejected" if earlier.has("rejected") else "approved",
        "by": [_REVIEWER],
        "comment": earlier.rejected,
        "at": now,
        "arguments": arguments,
        "edited_from": codec.decode(original.encoded) if original else None,
    }
