"""The word of a worker that had lost its run. It is always kept, and a success outweighs any no."""

import logging
from typing import Any

from agentflow.engine import controls
from agentflow.engine.calls import effects
from agentflow.engine.models import Effect, ForgottenCall, Stand
from agentflow.engine.obstacles import recalling
from agentflow.engine.reviews import referring
from agentflow.engine.statuses import EffectStatus, Status
from agentflow.engine.transition import Transition, changing
from audit.models import Event

logger = logging.getLogger(__name__)

_WRITTEN_OFF = (EffectStatus.INTENDED, EffectStatus.FAILED, EffectStatus.DROPPED)


def is_kept(effect: Effect, attempt: int) -> bool:
    words = Event.objects.filter(trail=effect.run_id, kind="effect.late", ref=effect.id)
    return any(word.read(effect.run.cipher).data["attempt"] == attempt for word in words)


def keep_what_can_be(t: Transition, effect: Effect, outcome: dict[str, Any]) -> None:
    """The run was erased, long after the attempt's timeout. A success still takes its business key."""
    if "message" not in outcome and not effect.read_only:
        effects.reserve_once(t, effect)
        logger.warning("%s of run %s, which was erased, has reported late that it succeeded.", effect.action, t.run.id)


def keep(t: Transition, effect: Effect, attempt: int, outcome: dict[str, Any]) -> None:
    effects.note(t, effect, "late", attempt=attempt, **outcome)
    if "message" in outcome or effect.read_only or effect.status not in _WRITTEN_OFF:
        return
    if effect.status != EffectStatus.INTENDED:
        effects.tell_approvers(t, effect, "call_landed")
    effects.reserve_once(t, effect)
    effects.succeed(t, effect, outcome)
    run = t.run
    if (came_to_nothing := run.move.get("was", {})).get("effect") == str(effect.id):
        # The run failed for want of this call. A retry must go on from it, and not make another.
        run.move = came_to_nothing
        t.stand_at(Stand.CALL)
        if run.status == Status.FAILED:
            message = (
                f"{effect.action} did happen after all: its worker reported late. A retry goes on from its result."
            )
            run.cause, run.ending_box = "landed_late", run.cipher.write({"message": message}, "ending")
        elif run.is_finished:
            referring.landing(t, effect)
    elif run.is_finished or run.move.get("effect") != str(effect.id):
        effects.note(t, effect, "after_all")
        controls.hold_for_a_person(t)
        referring.landing(t, effect)


def keep_forgotten(call: ForgottenCall) -> None:
    """A restored run has written off a call, as when its request was rejected, that it had in truth made."""
    with changing(call.run_id) as t:
        effect = t.effect(recalling.unmade(call.run_id, call.action)[0].id)
        if t.run.erased_at or recalling.was_taken(call):
            recalling.take(call, effect)
            return
        effects.recall(t, effect, call)
        effects.note(t, effect, "after_all")
        referring.landing(t, effect, was_forgotten=True)
