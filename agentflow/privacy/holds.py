"""Legal holds. Under one, nothing is erased, by a person or by a retention period."""

from collections.abc import Iterable
from uuid import UUID

from django.db.models import QuerySet

from agentflow.engine.models import Run
from agentflow.privacy import families, locks, ordering, planning, scopes
from agentflow.privacy.errors import Refused
from agentflow.privacy.models import Hold, Part, Target
from agentflow.privacy.obstacles import Obstacles
from agentflow.privacy.scopes import Label, Scope
from approvals.models import Obligation
from audit import clock
from audit.trails import Trail


def in_force() -> QuerySet[Hold]:
    return Hold.objects.filter(lifted_at=None).select_related("keyring").order_by("-placed_at", "id")


def subjects_of(held: Iterable[Hold]) -> dict[UUID | None, Run | Obligation]:
    """By id. A hold stores no title, since its own title and its events outlast an erasure."""
    ids = [hold.subject for hold in held if hold.subject]
    return {**Run.objects.only("title").in_bulk(ids), **Obligation.objects.only("title").in_bulk(ids)}


def on_runs(run_ids: Iterable[UUID]) -> str | None:
    """A sentence about a hold that covers any of them, if one does."""
    if not in_force().exists():
        return None
    obstacles = Obstacles(found := families.of(run_ids))
    return next(filter(None, map(obstacles.hold_on, found)), None)


def place(scope: Scope, reason: str, actor: str) -> Hold:
    """One on a label also covers what is given that label later. One on a run covers all of its relatives."""
    reason, about = scopes.require_reason(reason), scopes.in_words(scope)
    hold = Hold(title=f"Legal hold on {about}", placed_by=actor)
    with locks.one_at_a_time():
        if isinstance(scope, Label):
            hold.fingerprint = scope.fingerprint
        elif Target.objects.filter(part__in=[Part.RUN, Part.OBLIGATION], subject=scope.id).exists():
            raise Refused("It has been erased, so there is nothing left to hold.", "what")
        else:
            hold.subject = scope.id
        terms = {"reason": reason, "on": str(scope) if isinstance(scope, Label) else about}
        for same in in_force().filter(fingerprint=hold.fingerprint, subject=hold.subject, placed_by=actor):
            if same.terms == terms:
                return same
        hold.placed_at = clock.now()
        ordering.begin(hold, hold.placed_at, "hold.placed", actor, about, terms)
    return hold


def lift(hold_id: UUID, reason: str, actor: str) -> None:
    reason = scopes.require_reason(reason)
    with locks.one_at_a_time():
        hold = Hold.objects.select_for_update(no_key=True).get(id=hold_id)
        if hold.lifted_at is None:
            trail = Trail(hold, clock.now())
            hold.lifted_at = trail.now
            about = hold.title.removeprefix("Legal hold on ")
            trail.append("hold.lifted", actor=actor, about=about, data={"reason": reason})
            trail.save()


def confirmation(scope: Scope) -> str:
    """With how much it covers, which is how a mistyped label is noticed."""
    if not isinstance(scope, Label):
        return "The legal hold is placed."
    return f"The legal hold is placed. Runs and requests that have this label now: {_count(scope):,}."


def warning(scope: Scope) -> str:
    """Of a hold that may miss what it was meant for, which could then be erased."""
    if not isinstance(scope, Label):
        return ""
    if others := planning.other_spellings(scope):
        return f"It does not cover what is spelled otherwise: {', '.join(others)}. Each spelling needs its own hold."
    return "" if _count(scope) else "It protects nothing yet. Check the label's spelling."


def _count(label: Label) -> int:
    return scopes.tagged(Run.objects.all(), label).count() + scopes.tagged(Obligation.objects.all(), label).count()
