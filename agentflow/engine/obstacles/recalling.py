"""Recognising, in a call that is about to start, one that happened before the database was restored."""

from datetime import datetime, timedelta
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet

from agentflow.engine.models import Effect, ForgottenCall, Run
from agentflow.engine.obstacles import testimony
from agentflow.engine.statuses import FINISHED, EffectStatus
from audit.clock import Now
from audit.database import rows
from audit.models import Event

_MADE = (EffectStatus.DONE, EffectStatus.UNDONE)
_NOT_MADE = (EffectStatus.FAILED, EffectStatus.DROPPED)
ASKED_FOR = timedelta(days=30)
"""For this long after it was settled, a call that only resembles a forgotten one goes to an operator."""


def happened() -> QuerySet[ForgottenCall]:
    return ForgottenCall.objects.filter(happened=True).order_by("started_at")


def itself(effect: Effect) -> ForgottenCall | None:
    """The same run's call, with the same arguments. Each stands for one effect only."""
    same = list(happened().filter(run_id=effect.run_id, call=testimony.call_of(effect), taken_by=None))
    return next((call for call in same if call.ordinal == effect.ordinal), same[0] if same else None)


def with_the_business_key(effect: Effect) -> ForgottenCall | None:
    return happened().filter(once=effect.once).exclude(taken_by=effect.id).first() if effect.once else None


def resembling(run: Run, effect: Effect) -> ForgottenCall | None:
    """Another run's with the same arguments, or this run's with others."""
    alike = Q(call=testimony.call_of(effect), is_repeatable=False) | Q(place=testimony.place_of(run, effect.action))
    # Once a run has it in its ledger as done, it is a call like any other.
    open_calls = happened().exclude(taken_by__run=run).exclude(taken_by__status__in=_MADE)
    return open_calls.filter(alike, settled_at__gt=Now() - ASKED_FOR).first()


def let_recur(effect: Effect) -> None:
    happened().filter(call=testimony.call_of(effect)).update(is_repeatable=True)


def take(call: ForgottenCall, effect: Effect) -> None:
    ForgottenCall.objects.filter(id=call.id, taken_by=None).update(taken_by_id=effect.id)


def was_taken(call: ForgottenCall) -> bool:
    return ForgottenCall.objects.filter(id=call.id, taken_by__isnull=False).exists()


def written_off() -> QuerySet[ForgottenCall]:
    """Those whose runs have ended without them, and so believe that they never happened."""
    ended = unmade(OuterRef("run_id"), OuterRef("action")).filter(run__status__in=FINISHED)
    return happened().filter(Exists(ended), taken_by=None, stop__lifted_at__isnull=False)


def unmade(run_id: object, action: object) -> QuerySet[Effect]:
    """A restored run may have stored the call anew, under another id."""
    return Effect.objects.filter(Q(run_id=run_id, action=action), status__in=_NOT_MADE).order_by("-ordinal")


def concerning(effect: Effect) -> ForgottenCall | None:
    """For whoever is asked to approve the effect: one that it may repeat, settled or not."""
    alike = "(effect_id = %s OR call = %s AND taken_by_id IS NULL OR once = %s) AND happened IS NOT FALSE"
    marks = effect.id, testimony.call_of(effect), effect.once
    return next(iter(rows.where(ForgottenCall, f"{alike} ORDER BY started_at LIMIT 1", *marks)), None)


def take_the_resembled(effect: Effect) -> None:
    """An operator has counted the effect as that call. Only its own run can use it up."""
    if referral := _referral(effect):
        call = ForgottenCall.objects.get(id=referral.read(effect.run.cipher).data["forgotten"])
        if call.run_id == effect.run_id:
            take(call, effect)


def result_of(call: ForgottenCall, run: Run) -> Any:
    """As the admin gave it, if they did."""
    word = Event.objects.filter(trail=run.id, kind="forgotten.happened", ref=call.id).order_by("seq").last()
    return word and word.read(run.cipher).data["result"]


def was_referred(effect: Effect) -> bool:
    return _referral(effect) is not None


def first_tried(effect: Effect) -> datetime:
    """A key is as old as its first use, even if that was forgotten."""
    assert effect.started_at is not None
    return happened().filter(taken_by=effect.id).values_list("started_at", flat=True).first() or effect.started_at


def warning(call: ForgottenCall, run: Run) -> str:
    who = "this run" if call.run_id == run.id else f"run {str(call.run_id)[:8]}"
    others = happened().filter(run_id=call.run_id).exclude(action=call.action).values_list("action", flat=True)
    also = f" That run had also called {', '.join(dict.fromkeys(others))}." if others else ""
    return (
        f"Before the database was restored, {who} called {call.action} at {call.started_at:%Y-%m-%d %H:%M} UTC, "
        f"with the key {call.key}, and {call.settled_by} found that it happened. This call could repeat it.{also}"
    )


def _referral(effect: Effect) -> Event | None:
    return Event.objects.filter(trail=effect.run_id, kind="effect.resembles", ref=effect.id).first()
