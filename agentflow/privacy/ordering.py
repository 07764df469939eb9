"""Ordering an erasure: the one commit after which it will happen, whatever crashes. `finishing` carries it out."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any
from uuid import UUID

from agentflow.engine import controls
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.engine.transition import changing
from agentflow.privacy import families, locks, planning, scopes
from agentflow.privacy.errors import Changed, Refused
from agentflow.privacy.models import ORDERED, Erasure, Explained, Target
from agentflow.privacy.planning import Plan
from agentflow.privacy.scopes import Label, Scope
from audit import clock, labelled
from audit.encryption import keys
from audit.models import SYSTEM
from audit.trails import Trail

_SHORTEST_NAME = 3


def order(scope: Scope, code: str, reason: str, actor: str) -> Erasure:
    """`code` is that of the plan which the actor saw. The same again gives the same erasure."""
    reason, label = scopes.require_reason(reason), scope if isinstance(scope, Label) else None
    if label and _names(reason, label.value):
        raise Refused("The reason is kept, so it must not name the data subject. Give a ticket's number.", "reason")
    about = {"title": f"Erasure of {scopes.in_words(scope)}", "fingerprint": label.fingerprint if label else None}
    with locks.one_at_a_time():
        if code.isalnum() and code.isascii() and (earlier := Erasure.objects.filter(code=code, **about).first()):
            return earlier
        plan = locked(lambda: planning.plan_for(scope), code)
        if not plan.takes_something:
            raise Refused(
                " ".join(["Nothing was erased.", *(plan.kept[0].reasons if plan.kept else ["Nothing matches."])])
            )
        erasure = Erasure(ordered_by=actor, code=code, **about)
        terms = {"reason": reason, "label": label and label.name, "left": len(plan.kept)}
        return record(erasure, plan, ORDERED, terms)


def locked(make_plan: Callable[[], Plan], code: str | None = None) -> Plan:
    """The plan, with every run that could yet change it locked. Live work is in no plan, so it is never held up."""
    seen = make_plan()
    if code not in (None, seen.code):
        raise Changed
    families.lock(families.in_lock_order(seen.members))
    if (plan := make_plan()).code != seen.code:
        raise Changed
    return plan


def record(erasure: Erasure, plan: Plan, kind: str, terms: Mapping[str, Any]) -> Erasure:
    """The plan is `locked`."""
    counts = plan.count()
    erasure.ordered_at = now = clock.now()
    begin(erasure, now, kind, erasure.ordered_by, planning.in_words(counts), {**terms, "erased": counts})
    mark(plan.runs, erasure.ordered_by)
    labelled.erase(plan.schedules, erasure.ordered_by, erasure.id)
    targets = (Target(erasure=erasure, part=part, subject=subject) for part, subject in plan.targets)
    Target.objects.bulk_create(targets, batch_size=1000)
    return erasure


def begin(subject: Explained, now: datetime, kind: str, actor: str, about: str, terms: Mapping[str, Any]) -> None:
    """Store it, with its keys and its first event."""
    subject.keyring = keys.new_keyring(subject.id)
    subject.keyring.save(force_insert=True)
    trail = Trail(subject, now)
    trail.append(kind, actor=actor, about=about, data=terms)
    trail.save()


def mark(locked_runs: Iterable[Run], actor: str = SYSTEM) -> None:
    """From this commit on they take no event, so none can be retried, signalled, forked or rolled back."""
    runs = list(locked_runs)
    for run in runs:
        if run.status == Status.FAILED:
            _cancel(run.id, actor)
    Run.objects.filter(id__in=families.among(run.id for run in runs)).update(erased_at=clock.now())


def _cancel(run_id: UUID, actor: str) -> None:
    """This lets go of the business keys of calls that never ran."""
    with changing(run_id) as t:
        controls.cancel_now(t, actor)
        # Its children are locked, and end in this same commit.
        t.stand_at(None)


def _names(reason: str, value: str) -> bool:
    whole = rf"(?<!\w){re.escape(value.casefold())}(?!\w)"
    return len(value) >= _SHORTEST_NAME and re.search(whole, reason.casefold()) is not None
