"""The effect ledger: each thing that can happen to a call, from its intent to its outcome.

An attempt is committed as started before it is made. Once one attempt's outcome is unknown, only a later success,
the world's own word or a person can conclude the effect.
"""

from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.conf import settings

from agentflow.engine.costs import ledger
from agentflow.engine.models import Effect, ForgottenCall, OnceKey, Stand
from agentflow.engine.obstacles import recalling
from agentflow.engine.reviews import referring
from agentflow.engine.statuses import CONCLUDED, EffectStatus, Status
from agentflow.engine.transition import Transition, changing
from agentflow.engine.worker import progress
from agentflow.workflow.actions import Action, Call
from agentflow.workflow.errors import NotDone, TryAgain
from approvals import happenings
from approvals.models import Obligation
from approvals.rules import totals
from audit import codec
from audit.database import storing
from audit.encryption import keys
from audit.models import SYSTEM, Event

LONGEST_WAIT = timedelta(days=30)
_LEAST_TIME_TO_BEGIN = timedelta(seconds=3)
_SOONEST_SECOND_LOOK = timedelta(seconds=1)


class Stalled(TryAgain):
    """The worker could not begin an attempt. The call is not at fault, so it uses up none of its `retry`."""


def intend(t: Transition, call: Call) -> Effect:
    run, action = t.run, call.action
    run.effect_count += 1
    effect = storing.new(
        Effect,
        ordinal=run.effect_count,
        step=run.step,
        action=action.name,
        action_version=action.version,
        read_only=action.read_only,
        metered=action.metered,
        once=None if call.once is None else keys.fingerprint(call.once),
        undoes_id=call.undoes,
        created_at=t.now,
    )
    effect.arguments_box = run.cipher.encrypt(call.encoded, effect.place("arguments"))
    t.track(effect)
    note(t, effect, "intended", version=action.version, key=effect.key, arguments=codec.decode(call.encoded))
    return effect


def amend(t: Transition, effect: Effect, call: Call) -> None:
    """A reviewer has edited the call, which nobody has yet approved."""
    effect.arguments_box = t.run.cipher.encrypt(call.encoded, effect.place("arguments"))
    effect.encoded_arguments = call.encoded
    effect.once = None if call.once is None else keys.fingerprint(call.once)
    note(t, effect, "amended", arguments=codec.decode(call.encoded))


def recall(t: Transition, effect: Effect, forgotten: ForgottenCall) -> None:
    recalling.take(forgotten, effect)
    note(t, effect, "recalled", key=forgotten.key, made_at=forgotten.started_at, found_by=forgotten.settled_by)


def time_to_begin(action: Action) -> timedelta:
    """An attempt that has not begun this soon after its commit is not made, so that `lands_by` holds."""
    lease: timedelta = settings.AGENTFLOW_LEASE
    return min(lease, max(action.timeout / 10, _LEAST_TIME_TO_BEGIN))


def time_to_land(action: Action) -> timedelta:
    return time_to_begin(action) + action.timeout


def reserve_once(t: Transition, effect: Effect) -> Effect | None:
    """Take the effect's business key. Gives the other effect that holds it, if one does."""
    if effect.once is None:
        return None
    t.need_lock()
    while True:
        OnceKey.objects.bulk_create([OnceKey(fingerprint=effect.once, effect_id=effect.id)], ignore_conflicts=True)
        key = OnceKey.objects.filter(fingerprint=effect.once)
        if key.filter(effect_id=effect.id).exists():
            return None
        # Read along with the key, so that a concluded holder is one that ran. If it has just let go, go round again.
        if holder := Effect.objects.filter(id__in=key.values("effect_id")).first():
            return holder


def succeed(t: Transition, effect: Effect, outcome: dict[str, Any]) -> None:
    """`outcome` holds the `result`, or why that is `unstorable`."""
    _finish(t, effect, EffectStatus.DONE, outcome)
    if not effect.read_only:
        progress.note_news(t.run)
    if effect.undoes_id:
        mark_undone(t, effect.undoes_id, SYSTEM)


def mark_undone(t: Transition, original_id: UUID, actor: str) -> None:
    """On the trail of the run that made the call, in the commit of the rollback that undid it."""
    t.need_lock()
    with changing(Effect.objects.only("run_id").get(id=original_id).run_id) as o:
        if (original := o.effect(original_id)).status == EffectStatus.DONE:
            original.status = EffectStatus.UNDONE.value
            o.append("effect.undone", actor=actor, about=original.action, ref=original.id, data={"rollback": t.run.id})


def drop(t: Transition, effect: Effect, cause: str, message: str, **reused: Any) -> None:
    """The call will never run. With a `result`, the run goes on as if it had."""
    if not reused and cause not in ("rejected", "returned", "expired"):
        tell_approvers(t, effect, "call_failed")
    _finish(t, effect, EffectStatus.DROPPED, {"cause": cause, "message": message, **reused})


def fail(t: Transition, effect: Effect, cause: str, message: str) -> None:
    tell_approvers(t, effect, "call_failed")
    _finish(t, effect, EffectStatus.FAILED, {"cause": cause, "message": message})


def miss(t: Transition, effect: Effect, action: Action, error: BaseException | None, message: str) -> None:
    """An attempt ended without a result. `error` is None if its worker was lost or timed out."""
    if error is None:
        ledger.record_lost(t, effect)
        if take_late_success(t, effect):
            return
    nothing_happened = isinstance(error, NotDone) or effect.read_only
    effect.in_flight, t.run.attempts = False, 0
    effect.unmade += isinstance(error, Stalled)
    effect.uncertain = effect.uncertain or not nothing_happened
    note(t, effect, "missed" if nothing_happened else "unknown", attempt=effect.attempts, message=message)

    delay = action.retry.delay_after(effect.attempts)
    if isinstance(error, TryAgain) and error.after:
        delay = max(delay, min(error.after, LONGEST_WAIT))
    refused = isinstance(error, NotDone) and not isinstance(error, TryAgain)
    was_last = _is_out_of_attempts(effect, action) and not isinstance(error, Stalled)
    if refused or was_last or not may_repeat(t, effect, action, delay):
        if effect.uncertain:
            find_out(t, effect, action, message)
        else:
            was_orphaned = error is None and t.run.lost_workers
            give_up(
                t,
                effect,
                "not_done" if isinstance(error, NotDone) else "orphaned" if was_orphaned else "error",
                message,
            )
        return
    _try_again(t, effect, message, delay)


def _is_out_of_attempts(effect: Effect, action: Action) -> bool:
    return effect.attempts - effect.unmade >= action.retry.attempts


def find_out(t: Transition, effect: Effect, action: Action, message: str) -> None:
    """An attempt's outcome is unknown, and another attempt would not settle it. Ask the world, or else a person."""
    if action.reconcile is None:
        give_up(t, effect, "error", message)
    else:
        effect.reconciling = True
        effect.outcome_box = t.run.cipher.write({"message": message}, effect.place("outcome"))
        note(t, effect, "reconciling")


def find_nothing(t: Transition, effect: Effect, action: Action, asked_at: datetime) -> None:
    """The world says that the call did not happen. That counts only once the attempt can no longer arrive."""
    assert effect.lands_by is not None
    t.run.attempts = 0
    if take_late_success(t, effect):
        return
    if asked_at < effect.lands_by:
        note(t, effect, "not_found_yet", until=effect.lands_by)
        waited = max(t.now - (effect.lands_by - time_to_land(action)), _SOONEST_SECOND_LOOK)
        t.set_status(Status.READY, not_before=min(t.now + waited, effect.lands_by))
        return
    note(t, effect, "not_found")
    effect.uncertain = effect.reconciling = False
    message = f"No attempt at {effect.action} arrived. {effect.outcome['message']}"
    if _is_out_of_attempts(effect, action):
        give_up(t, effect, "did_not_happen", message)
    else:
        _try_again(t, effect, message, action.retry.delay_after(effect.attempts))


def reopen(t: Transition, effect: Effect, actor: str) -> None:
    """A person has found that the call did not happen, and wants it made."""
    effect.status, effect.uncertain = EffectStatus.INTENDED.value, False
    effect.outcome_box = t.run.cipher.write(
        {"message": f"{actor} found that it did not happen."}, effect.place("outcome")
    )
    t.append("effect.reopened", actor=actor, about=effect.action, ref=effect.id)


def _try_again(t: Transition, effect: Effect, message: str, delay: timedelta) -> None:
    if not effect.uncertain:
        effect.status = EffectStatus.INTENDED.value
    effect.outcome_box = t.run.cipher.write({"message": message}, effect.place("outcome"))
    t.set_status(Status.READY, not_before=t.now + delay)


def may_repeat(t: Transition, effect: Effect, action: Action, delay: timedelta = timedelta()) -> bool:
    """Whether an attempt made `delay` from now cannot do the call a second time."""
    if not effect.uncertain:
        return True
    return action.idempotent and t.now + delay < recalling.first_tried(effect) + action.key_lifetime


def give_up(t: Transition, effect: Effect, cause: str, message: str) -> None:
    """Make no further attempt at the call under way, and move the run on as far as is certain."""
    ledger.record_lost(t, effect)
    if effect.uncertain or (effect.in_flight and not effect.read_only):
        doubt(t, effect, message)
        t.stand_at(Stand.DOUBT)
    elif effect.status in CONCLUDED:
        conclude(t, effect)
    elif not take_late_success(t, effect):
        (fail if effect.attempts else drop)(t, effect, cause, message)
        conclude(t, effect)


def abandon(t: Transition, effect: Effect, message: str) -> None:
    """The run is over, with this effect open. What may have happened still goes to a person."""
    ledger.record_lost(t, effect)
    if effect.status == EffectStatus.STARTED and not effect.read_only:
        doubt(t, effect, message)
    elif effect.attempts and (outcome := late_success(effect)):
        succeed(t, effect, outcome)
    else:
        drop(t, effect, "cancelled", message)


def doubt(t: Transition, effect: Effect, message: str) -> None:
    tell_approvers(t, effect, "call_failed")
    effect.status, effect.uncertain = EffectStatus.IN_DOUBT.value, True
    effect.in_flight = effect.reconciling = False
    note(t, effect, "in_doubt", message=message)
    effect.doubt = referring.doubt(t, effect, message)


def conclude(t: Transition, effect: Effect) -> None:
    """Move the run on from the concluded call of its move."""
    outcome, ways = effect.outcome, t.run.move["ways"]
    if "cause" in outcome and "result" not in outcome:
        if outcome["cause"] in progress.STALE_CAUSES:
            progress.note_stale(t.run, effect)
        t.take_failed_way(outcome["cause"], outcome["message"], decision=effect.decision)
        return
    action = None if outcome.get("result") is None else [effect.action, effect.action_version]
    entry = {"result": outcome.get("result"), "action": action, "effect": action and effect.id}
    t.enter(ways.get("approved") or ways["then"], **entry, decision=effect.decision)
    if "unstorable" in outcome:
        # Already at the next step, so that a retry goes on from there and never makes the call again.
        t.fail("unstorable", f"{effect.action} ran, but its result was lost. {outcome['unstorable']}")


def late_success(effect: Effect) -> dict[str, Any] | None:
    """The outcome, if a worker that had lost the run has reported that its attempt succeeded."""
    words = Event.objects.filter(trail=effect.run_id, kind="effect.late", ref=effect.id).order_by("seq")
    for outcome in (event.read(effect.run.cipher).data for event in words):
        if "message" not in outcome:
            return {name: value for name, value in outcome.items() if name not in ("attempt", "costs")}
    return None


def take_late_success(t: Transition, effect: Effect) -> bool:
    """Such a report outweighs whoever has said that the call did not happen, so it is not made again."""
    if effect.read_only or not effect.attempts or (outcome := late_success(effect)) is None:
        return False
    succeed(t, effect, outcome)
    conclude(t, effect)
    return True


def tell_approvers(t: Transition, effect: Effect, what: happenings.What) -> None:
    if effect.approval_id:
        t.need_lock()
        if approval := Obligation.objects.filter(id=effect.approval_id, status="approved").first():
            happenings.announce(t, approval, what)


def _finish(t: Transition, effect: Effect, status: EffectStatus, outcome: dict[str, Any]) -> None:
    if status != EffectStatus.DONE and effect.once is not None:
        t.need_lock()
        OnceKey.objects.filter(fingerprint=effect.once, effect_id=effect.id).delete()
    if status != EffectStatus.DONE and not effect.read_only:
        t.need_lock()
        # An attempt of unknown outcome may yet be reported to have landed, whoever has denied it.
        unknown = Event.objects.filter(
            trail=effect.run_id, ref=effect.id, kind__in=["effect.unknown", "effect.in_doubt"]
        )
        if not (effect.uncertain or (effect.attempts and unknown.exists())):
            totals.give_back(effect.approval_id or effect.id)
    effect.status, effect.finished_at = status.value, t.now
    effect.in_flight = effect.reconciling = False
    effect.outcome_box = t.run.cipher.write(outcome, effect.place("outcome"))
    note(t, effect, status.value, **outcome)


def note(t: Transition, effect: Effect, what: str, /, **data: Any) -> None:
    t.append(f"effect.{what}", about=effect.action, ref=effect.id, data=data)
