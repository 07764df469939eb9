"""An operator's answer about a call: it has happened, make it, or go on without it."""

from typing import Any

from agentflow.engine import lineage
from agentflow.engine.calls import effects
from agentflow.engine.models import Effect, Stand
from agentflow.engine.obstacles import recalling
from agentflow.engine.reviews import referring
from agentflow.engine.statuses import EffectStatus
from agentflow.engine.transition import Transition
from agentflow.engine.worker import progress
from agentflow.workflow import limits
from agentflow.workflow.actions import actions
from agentflow.workflow.errors import InvalidInput
from approvals.errors import Malformed, Outdated
from approvals.models import Kind, Obligation
from audit import attachments, codec

_SUCCEEDED = "The worker that was thought lost has reported that the call succeeded. So it did happen."


def read(obligation: Obligation, answer: dict[str, Any]) -> dict[str, Any]:
    """The answer as it should be kept. It runs the author's validators, so it is called before any lock."""
    if referring.is_landing(obligation):
        if not answer["happened"]:
            raise Outdated(_SUCCEEDED)
        return {"happened": True}
    if obligation.kind == Kind.UNDO_FAILED:
        return {name: value for name, value in answer.items() if name != "result"}
    if not answer["happened"]:
        if obligation.is_pending and obligation.kind == Kind.IN_DOUBT and (effect := effect_of(obligation)):
            _check_denial(effect, answer)
        return answer
    if answer.get("result") is None and (effect := effect_of(obligation)) and _known_outcome(obligation, effect):
        return answer
    action = actions.get(obligation.request["action"], obligation.request["action_version"])
    try:
        result = action.read_found_result(answer.get("result")) if action else answer.get("result")
        limits.require_size(codec.encode([[result]]), "It")
    except (InvalidInput, codec.Unstorable) as error:
        raise Malformed("answer.result", f"The result is not one that {obligation.action} gives: {error}.") from None
    return {**answer, "result": result}


def take_up(t: Transition, obligation: Obligation) -> None:
    if referring.is_landing(obligation):
        return
    [decision] = obligation.current_decisions
    answer = decision.words["answer"]
    progress.note_news(t.run)
    if obligation.kind == Kind.UNDO_FAILED:
        _take_up_failed_undo(t, answer, decision.actor)
        return
    effect = t.effect(t.run.effects.get(doubt=obligation).id)
    if obligation.kind == Kind.REPEAT:
        _take_up_repeat(t, effect, answer, decision.actor)
    elif outcome := _success(effect, answer):
        effects.succeed(t, effect, outcome)
    elif answer.get("retry") and not t.run.is_finished:
        effects.reopen(t, effect, decision.actor)
    else:
        effects.fail(t, effect, "did_not_happen", f"{decision.actor} found that {effect.action} did not happen.")
    if t.run.stand in (Stand.DOUBT, Stand.OPERATOR):
        t.stand_at(Stand.CALL)


def effect_of(obligation: Obligation) -> Effect | None:
    return Effect.objects.filter(run_id=obligation.trail_id, doubt=obligation).select_related("run__keyring").first()


def _success(effect: Effect, answer: dict[str, Any]) -> dict[str, Any] | None:
    """A result that the operator gives comes first, and then a lost worker's report, which outweighs a no."""
    told = {"result": answer.get("result")} if answer["happened"] else None
    return told if told and told["result"] is not None else effects.late_success(effect) or told


def _known_outcome(obligation: Obligation, effect: Effect) -> dict[str, Any] | None:
    if obligation.kind == Kind.IN_DOUBT:
        return effects.late_success(effect)
    same = lineage.same_call(effect.run, effect.action, effect.encoded_arguments)
    return same.outcome if same else None


def _check_denial(effect: Effect, answer: dict[str, Any]) -> None:
    if effects.late_success(effect):
        raise Outdated(_SUCCEEDED)
    if answer.get("retry") and effect.run.is_finished:
        raise Malformed("answer.retry", "The run was cancelled, so its call cannot be tried again.")


def _take_up_repeat(t: Transition, effect: Effect, answer: dict[str, Any], actor: str) -> None:
    if answer["happened"]:
        result = answer.get("result")
        if result is None and (same := lineage.same_call(t.run, effect.action, effect.encoded_arguments)):
            result = same.outcome.get("result")
            t.run.mark(same.run.mask.within({"result": result}))
            attachments.store(t.run.keyring, attachments.read_all(same.run.keyring, result))
        recalling.take_the_resembled(effect)
        effects.drop(t, effect, "reused", f"{actor} chose to count it as made.", result=result)
    elif not answer.get("retry"):
        effects.drop(t, effect, "repeat_refused", f"{actor} did not agree that this call should be made.")


def _take_up_failed_undo(t: Transition, answer: dict[str, Any], actor: str) -> None:
    move = t.run.move
    original = Effect.objects.get(id=move["undoes"])
    if answer["happened"] and original.status == EffectStatus.DONE:
        effects.mark_undone(t, original.id, actor)
    t.enter(move["ways"]["happened" if answer["happened"] else "retry" if answer.get("retry") else "neither"])
