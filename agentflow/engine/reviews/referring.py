"""Referring a call to operators: one in doubt, one that could be a repeat, and one that could not be undone."""

from datetime import datetime
from typing import Any

from agentflow.engine import lineage
from agentflow.engine.models import Effect
from agentflow.engine.transition import Transition
from approvals import obligations
from approvals.models import Kind, Obligation
from audit import codec

_LANDED = (
    "The run went on as if this call had not happened. Its worker has since reported that it succeeded. "
    "Check that nobody has made it again by hand, and put right what the run did instead."
)
_FORGOTTEN = (
    "The run ended as if this call had not happened. But it was made before the database was restored, perhaps with "
    "edited arguments. Check that nobody makes it again by hand, and put right what the run did instead."
)
_RESTORED = (
    "This call could repeat one that was made before the database was restored. Nothing is called until you choose."
)


def doubt(t: Transition, effect: Effect, message: str) -> Obligation:
    facts = {
        "Key": effect.key,
        "First tried": _to_the_second(effect.started_at),
        "Attempts": effect.attempts,
        "Last word": message,
    }
    if effect.lands_by and effect.lands_by > t.now:
        facts["Could still arrive until"] = _to_the_second(effect.lands_by)
    return _refer(t, Kind.IN_DOUBT, f"Did {effect.action} happen in “{t.run.title}”?", effect, _facts(facts))


def landing(t: Transition, effect: Effect, *, was_forgotten: bool = False) -> Obligation:
    """A doubt with one answer. It is not the effect's `doubt`, which stays the one in which it was denied, if any."""
    facts = _facts({"Key": effect.key, "First tried": _to_the_second(effect.started_at)})
    title = f"{effect.action} did happen in “{t.run.title}”, after it was written off"
    return _refer(t, Kind.IN_DOUBT, title, effect, facts, situation=_FORGOTTEN if was_forgotten else _LANDED)


def is_landing(obligation: Obligation) -> bool:
    return obligation.kind == Kind.IN_DOUBT and "situation" in obligation.request["wording"]


def repeat(t: Transition, effect: Effect, warning: str) -> Obligation:
    return _refer(
        t, Kind.REPEAT, f"Let a fork of “{t.run.title}” call {effect.action}?", effect, obligations.alert(warning)
    )


def repeat_after_restore(t: Transition, effect: Effect, warning: str) -> Obligation:
    title = f"Let “{t.run.title}” call {effect.action}, after the restore?"
    return _refer(t, Kind.REPEAT, title, effect, obligations.alert(warning), situation=_RESTORED)


def failed_undo(t: Transition, original: Effect, message: str) -> Obligation:
    facts = {"What went wrong": message, "Key": original.key, "Made": _to_the_second(original.finished_at)}
    title = f"{original.action} in “{original.run.title}” could not be undone"
    return _refer(t, Kind.UNDO_FAILED, title, original, _facts(facts))


def _refer(
    t: Transition, kind: Kind, title: str, effect: Effect, evidence: dict[str, Any], **wording: str
) -> Obligation:
    t.need_lock()
    t.run.mark(effect.run.mask.within(codec.decode(effect.encoded_arguments)))
    request = obligations.Request(
        kind=kind,
        title=title,
        asked_by=t.run.workflow,
        started_by=t.run.started_by,
        forked_by=lineage.forked_by(t.run),
        action=effect.action,
        action_version=effect.action_version,
        arguments=codec.decode(effect.encoded_arguments),
        evidence=[evidence],
        wording=wording,
    )
    return obligations.open_for(t, request)


def _facts(values: dict[str, Any]) -> dict[str, Any]:
    return {"block": "facts", "title": "What is known", "values": values}


def _to_the_second(moment: datetime | None) -> datetime | None:
    return moment and moment.replace(microsecond=0)
