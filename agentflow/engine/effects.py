"""The effect ledger: each thing that can happen to a call, from its intent to its outcome.

An attempt is committed as started before it is made. Once one attempt's outcome is unknown, only a later success or
a person can conclude the effect.
"""

from datetime import timedelta
from typing import Any

from agentflow.engine.models import Effect, OnceKey, Stand
from agentflow.engine.statuses import CONCLUDED, EffectStatus, Status
from agentflow.engine.transition import Transition
from agentflow.workflow.actions import Action, Call
from agentflow.workflow.errors import NotDone, TryAgain
from approvals import obligations
from approvals.models import Kind
from audit import codec, keys

_LONGEST_WAIT = timedelta(days=30)


def intend(t: Transition, call: Call) -> Effect:
    run, action = t.run, call.action
    run.effect_count += 1
    effect = Effect(
        ordinal=run.effect_count,
        step=run.step,
        action=action.name,
        action_version=action.version,
        read_only=action.read_only,
        once=None if call.once is None else keys.fingerprint(call.once),
        created_at=t.now,
    )
    effect.arguments_box = run.cipher.encrypt(call.encoded, effect.place("arguments"))
    t.track(effect)
    _note(t, effect, "intended", version=action.version, key=effect.key, arguments=codec.decode(call.encoded))
    return effect


def start(t: Transition, effect: Effect) -> None:
    """Start an attempt, unless the run is being stopped or another effect holds the business key."""
    if t.run.interrupt or t.yielding:
        return
    if (holder := reserve_once(t, effect)) is None:
        effect.status, effect.in_flight = EffectStatus.STARTED.value, True
        effect.attempts += 1
        effect.started_at = effect.started_at or t.now
        _note(t, effect, "started", attempt=effect.attempts)
    elif holder.status in CONCLUDED:
        drop(t, effect, "duplicate", f"It is a duplicate: run {str(holder.run_id)[:8]} has already made this call.")
        conclude(t, effect)
    else:
        # The holder may yet fail, and then this call is the one that must run.
        t.stand_at(Stand.ONCE)
        t.run.blocked_by_id = holder.id
        _note(t, effect, "blocked", run=holder.run_id)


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


def drop(t: Transition, effect: Effect, cause: str, message: str) -> None:
    """The call will never run."""
    _finish(t, effect, EffectStatus.DROPPED, {"cause": cause, "message": message})


def fail(t: Transition, effect: Effect, cause: str, message: str) -> None:
    _finish(t, effect, EffectStatus.FAILED, {"cause": cause, "message": message})


def miss(t: Transition, effect: Effect, action: Action, error: BaseException | None, message: str) -> None:
    """An attempt ended without a result. `error` is None if its worker was lost or timed out."""
    nothing_happened = isinstance(error, NotDone) or effect.read_only
    effect.in_flight = False
    effect.uncertain = effect.uncertain or not nothing_happened
    _note(t, effect, "missed" if nothing_happened else "unknown", attempt=effect.attempts, message=message)

    delay = action.retry.delay_after(effect.attempts)
    if isinstance(error, TryAgain) and error.after:
        delay = max(delay, min(error.after, _LONGEST_WAIT))
    refused = isinstance(error, NotDone) and not isinstance(error, TryAgain)
    if refused or effect.attempts >= action.retry.attempts or not may_repeat(t, effect, action, delay):
        give_up(t, effect, "not_done" if isinstance(error, NotDone) else "error", message)
        return
    if not effect.uncertain:
        effect.status = EffectStatus.INTENDED.value
    effect.outcome_box = t.run.cipher.write({"message": message}, effect.place("outcome"))
    t.set_status(Status.READY, not_before=t.now + delay)


def may_repeat(t: Transition, effect: Effect, action: Action, delay: timedelta = timedelta()) -> bool:
    """Whether an attempt made `delay` from now cannot do the call a second time."""
    if not effect.uncertain:
        return True
    assert effect.started_at is not None
    return action.idempotent and t.now + delay < effect.started_at + action.key_lifetime


def give_up(t: Transition, effect: Effect, cause: str, message: str) -> None:
    """Make no further attempt at the call under way, and move the run on as far as is certain."""
    if effect.uncertain or (effect.in_flight and not effect.read_only):
        doubt(t, effect, message)
        t.stand_at(Stand.DOUBT)
    else:
        (fail if effect.attempts else drop)(t, effect, cause, message)
        conclude(t, effect)


def abandon(t: Transition, effect: Effect, message: str) -> None:
    """The run is over, with this effect open. What may have happened still goes to a person."""
    if effect.status == EffectStatus.STARTED and not effect.read_only:
        doubt(t, effect, message)
    elif effect.status != EffectStatus.IN_DOUBT:
        drop(t, effect, "cancelled", message)


def doubt(t: Transition, effect: Effect, message: str) -> None:
    t.need_lock()
    run = t.run
    effect.status, effect.in_flight, effect.uncertain = EffectStatus.IN_DOUBT.value, False, True
    _note(t, effect, "in_doubt", message=message)
    first_tried = effect.started_at and effect.started_at.replace(microsecond=0)
    facts = {"Key": effect.key, "First tried": first_tried, "Attempts": effect.attempts, "Last word": message}
    request = obligations.Request(
        kind=Kind.IN_DOUBT,
        title=f"Did {effect.action} happen in “{run.title}”?",
        asked_by=run.workflow,
        started_by=run.started_by,
        action=effect.action,
        action_version=effect.action_version,
        arguments=codec.decode(effect.encoded_arguments),
        evidence=[{"block": "facts", "title": "What is known", "values": facts}],
    )
    effect.doubt = obligations.open_for(t, request)


def conclude(t: Transition, effect: Effect) -> None:
    """Move the run on from the concluded call of its move."""
    outcome, ways = effect.outcome, t.run.move["ways"]
    if effect.status != EffectStatus.DONE:
        t.take_failed_way(outcome["cause"], outcome["message"], effect.decision)
        return
    action = None if outcome.get("result") is None else [effect.action, effect.action_version]
    t.enter(ways.get("approved") or ways["then"], result=outcome.get("result"), action=action, decision=effect.decision)
    if "unstorable" in outcome:
        # Already at the next step, so that a retry goes on from there and never makes the call again.
        t.fail("unstorable", f"{effect.action} ran, but its result was lost. {outcome['unstorable']}")


def note_late(t: Transition, effect: Effect, attempt: int, outcome: dict[str, Any]) -> None:
    """Keep the word of a worker that had lost the run. It moves nothing."""
    _note(t, effect, "late", attempt=attempt, **outcome)
    if "message" not in outcome:
        # A person may have found that it did not happen, which let its business key go. Now it has.
        reserve_once(t, effect)


def _finish(t: Transition, effect: Effect, status: EffectStatus, outcome: dict[str, Any]) -> None:
    if status != EffectStatus.DONE and effect.once is not None:
        t.need_lock()
        OnceKey.objects.filter(fingerprint=effect.once, effect_id=effect.id).delete()
    effect.status, effect.in_flight, effect.finished_at = status.value, False, t.now
    effect.outcome_box = t.run.cipher.write(outcome, effect.place("outcome"))
    _note(t, effect, status.value, **outcome)


def _note(t: Transition, effect: Effect, what: str, /, **data: Any) -> None:
    t.append(f"effect.{what}", about=effect.action, ref=effect.id, data=data)
