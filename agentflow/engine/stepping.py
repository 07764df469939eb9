"""Running one step: its context going in, and its move and state coming out, ready to be committed."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

from pydantic import BaseModel

from agentflow.engine import asking, children, controls, effects, signals, starting
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Transition
from agentflow.workflow import moves, state
from agentflow.workflow.actions import Call, actions
from agentflow.workflow.context import Context, Decision, Failure
from agentflow.workflow.definition import Step, Workflow, workflows
from agentflow.workflow.errors import DefinitionError, InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from audit import attachments, codec
from audit.models import SYSTEM
from audit.states import State

Change = Callable[[Transition], None]
"""Builds a commit. It may be called again on a locked run, so it holds no author's code and keeps no state."""


def context_for(run: Run, now: datetime) -> Context:
    entry = run.entry
    return Context(
        run_id=str(run.id),
        step=run.step,
        now=now,
        attempt=run.attempts,
        key=run.key,
        requested_by=run.requested_by or None,
        labels=dict(run.labels),
        result=_typed_result(entry),
        signal=entry.get("signal"),
        decision=_decision(**entry["decision"]) if "decision" in entry else None,
        error=Failure(**entry["error"]) if "error" in entry else None,
    )


def _typed_result(entry: dict[str, Any]) -> Any:
    result = entry.get("result")
    if "action" in entry and (action := actions.get(*entry["action"])):
        return action.restore_result(result)
    if "workflow" in entry and (workflow := workflows.get(*entry["workflow"])):
        return state.from_tree(workflow.state, codec.pack(result))
    return result


def _decision(*, action: list[Any], arguments: dict[str, Any] | None, **settled: Any) -> Decision:
    if declared := actions.get(*action):
        try:
            arguments = declared.restore(codec.encode(arguments))
        except InvalidInput:
            # The action has changed since. What was decided on has not.
            return Decision(arguments=arguments, **settled)
    return Decision(arguments=arguments, **settled)


def prepare(workflow: Workflow[Any], step: Step, run: Run, changed: BaseModel, move: object) -> Change:
    """Check what a step left behind, and run the last of the author's code: validators, the title, a child's input."""
    if not isinstance(move, moves.Move):
        raise DefinitionError(f"The step {step.name!r} must return a move, such as done(), not {type(move).__name__}.")
    if strays := sorted(move.targets() - set(step.to)):
        raise DefinitionError(f"The step {step.name!r} moved to {strays[0]!r}, which its to= does not allow.")
    with noticing_files() as noticed:
        try:
            valid, tree = state.to_tree(workflow.state, changed)
        except InvalidInput as error:
            raise DefinitionError(f"The step {step.name!r} left a state that does not fit: {error}") from None
        make_move, calls = _prepare_move(move, run)
    files = unstored(noticed) | {file_id: content for call in calls for file_id, content in call.files.items()}
    new_state, title = State.of(tree), starting.title_of(workflow, valid)

    def change(t: Transition) -> None:
        if files:
            t.need_lock()
            attachments.store(t.run.keyring, files)
        t.stage_state(new_state)
        t.run.title = title or t.run.title
        make_move(t)

    return change


def _prepare_move(move: moves.Move, run: Run) -> tuple[Change, list[Call]]:
    match move:
        case moves.Goto():
            return lambda t: t.enter(move.ways["then"]), []
        case moves.Perform():
            return lambda t: _perform(t, move), [move.call]
        case moves.Ask() | moves.AskEach():
            asks = [(each, asking.freeze(each.evidence)) for each in getattr(move, "asks", [move])]
            return lambda t: asking.ask(t, asks), [each.call for each, _ in asks if each.call]
        case moves.Proceed() if run.queue:
            return asking.proceed, []
        case moves.Sleep():
            return lambda t: signals.sleep(t, move), []
        case moves.WaitFor():
            return lambda t: signals.wait_for(t, move), []
        case moves.Spawn():
            beginning = starting.prepare(move.workflow, move.input)
            return lambda t: children.spawn(t, move, beginning), []
        case moves.Done():
            return lambda t: _complete(t, move.note), []
        case moves.Fail():
            return lambda t: t.fail("failed", move.reason), []
    raise DefinitionError(f"The move {type(move).__name__} cannot be made here.")


def _perform(t: Transition, move: moves.Perform) -> None:
    effect = effects.intend(t, move.call)
    t.run.move = {"ways": dict(move.ways), "effect": str(effect.id)}
    t.stand_at(Stand.CALL)
    effects.start(t, effect)


def _complete(t: Transition, note: str) -> None:
    run, ending = t.run, {"note": note} if note else None
    if run.queue:
        controls.close_open_work(t, SYSTEM, "The run completed without it.")
    t.set_status(Status.COMPLETED)
    run.entry_box, run.ending_box = None, run.cipher.write(ending, "ending") if ending else None
    t.append("run.completed", data=ending)
