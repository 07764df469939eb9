"""The end of a step: its move and its state, checked and made ready to be committed."""

from typing import Any

from pydantic import BaseModel

from agentflow.engine import children, controls, lineage, signals, starting
from agentflow.engine.calls import attempts, effects
from agentflow.engine.models import Run, Stand
from agentflow.engine.repairs import rollback
from agentflow.engine.reviews import asking, policing, referring, requesting
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Change, Transition
from agentflow.engine.worker import progress
from agentflow.workflow import limits, moves, requests, state
from agentflow.workflow.actions import Call
from agentflow.workflow.credentials import why_not_granted
from agentflow.workflow.definition import Step, Workflow
from agentflow.workflow.errors import DefinitionError, InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from approvals import stages
from approvals.rules import totals
from audit import attachments, codec
from audit.models import SYSTEM


def prepare(workflow: Workflow[Any], step: Step, run: Run, changed: BaseModel, move: object) -> Change:
    """Check what a step left behind, and run the last of the author's code: validators, the title, a child's input."""
    if not isinstance(move, moves.Move):
        raise DefinitionError(f"The step {step.name!r} must return a move, such as done(), not {type(move).__name__}.")
    if strays := sorted(move.targets() - set(step.to)):
        raise DefinitionError(f"The step {step.name!r} moved to {strays[0]!r}, which its to= does not allow.")
    if workflow.signals is not None and (strays := sorted(move.signal_ways().keys() - workflow.signals.keys())):
        raise DefinitionError(f"The step {step.name!r} waits for {strays[0]!r}, which signals= does not name.")
    with noticing_files() as noticed:
        try:
            valid, tree = state.to_tree(workflow.state, changed)
        except InvalidInput as error:
            raise DefinitionError(f"The step {step.name!r} left a state that does not fit: {error}") from None
        make_move, calls = _prepare_move(move, run)
    # Now, so that nobody approves a call that cannot be made.
    for action in (call.action for call in calls if call.undoes is None):
        if refusal := why_not_granted(action.name, action.credentials, workflow.name, workflow.credentials):
            raise DefinitionError(refusal)
    files = unstored(noticed) | {file_id: content for call in calls for file_id, content in call.files.items()}
    new_state, title = starting.state_of(tree), starting.title_of(workflow, valid)

    def change(t: Transition) -> None:
        if files:
            t.need_lock()
            attachments.store(t.run.keyring, files)
        is_new = t.state is None or t.state.encoded != new_state.encoded
        progress.note_step(t.run, changed_something=is_new or bool(t.messages))
        t.stage_state(new_state)
        t.run.title, t.run.lost_workers = title or t.run.title, 0
        make_move(t)

    return change


def _prepare_move(move: moves.Move, run: Run) -> tuple[Change, list[Call]]:
    match move:
        case requests.Proceed() if run.queue:
            return asking.proceed, []
        case moves.Goto() | requests.Proceed() if move.ways:
            return lambda t: t.enter(move.ways["then"]), []
        case moves.Perform():
            authority = requesting.authority_over(move.call)
            return lambda t: _perform(t, move, authority), [move.call]
        case requests.Request() | requests.AskEach():
            asks = [requesting.freeze(each) for each in getattr(move, "asks", [move])]
            return lambda t: _ask(t, asks), [each.asked.call for each in asks if each.asked.call]
        case requests.Release():
            if not run.held:
                raise DefinitionError(
                    "release() needs a call that was approved with conditions, and this run holds none."
                )
            return lambda t: asking.release(t, move.ways), []
        case moves.Sleep():
            return lambda t: signals.sleep(t, move), []
        case moves.WaitFor():
            return lambda t: signals.wait_for(t, move), []
        case moves.Spawn():
            return children.prepare(run, move), []
        case moves.RollBack():
            return lambda t: children.spawn(t, [rollback.beginning(t.run)], {"ways": dict(move.ways)}), []
        case rollback.EngineMove():
            return move.change, []
        case moves.Done():
            limits.require_size(codec.encode(move.note), "The note")
            return lambda t: _complete(t, move.note), []
        case moves.Fail():
            limits.require_size(codec.encode(move.reason), "The reason")
            return lambda t: t.fail("failed", move.reason), []
    raise DefinitionError(f"The move {type(move).__name__} cannot be made here.")


def _ask(t: Transition, asks: list[requesting.Frozen]) -> None:
    withdrawn_by = asks[0].asked.withdrawn_by
    if not (withdrawn_by and signals.take_early(t, withdrawn_by)):
        asking.ask(t, asks)


def _perform(t: Transition, move: moves.Perform, authority: list[stages.Stage]) -> None:
    ruling = policing.rule_on(t, move, authority)
    if ruling and (authority or ruling.rejects or ruling.verdict.stages):
        asking.ask(t, [policing.as_request(t, move, authority, ruling)])
        return
    action, effect = move.call.action, effects.intend(t, move.call)
    if ruling:
        totals.reserve(ruling.counts, effect.id)
    t.run.move = {"ways": dict(move.ways), "effect": str(effect.id)}
    if not action.read_only and (warning := lineage.warning(t.run, action.name, move.call.encoded)):
        effect.doubt = referring.repeat(t, effect, warning)
        t.stand_at(Stand.OPERATOR)
        return
    t.stand_at(Stand.CALL)
    if action.precondition is None:
        attempts.start(t, effect, action)


def _complete(t: Transition, note: str) -> None:
    run, ending = t.run, {"note": note} if note else None
    if run.queue or run.held:
        controls.close_open_work(t, SYSTEM, "The run completed without it.")
    t.set_status(Status.COMPLETED)
    run.entry_box, run.ending_box = None, run.cipher.write(ending, "ending") if ending else None
    t.append("run.completed", data=ending)
