"""A run's relatives as its page shows them, in a few queries however many there are."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Case, Count, Exists, OuterRef, Q, QuerySet, Subquery, Value, When
from django.db.models.lookups import IsNull

from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import FINISHED, EffectStatus, Status

_SHOWN_CHILDREN, _SHOWN_OFFSHOOTS = 5, 100
_ORDER = ("completed", "failed", "cancelled", "paused", "waiting", "running", "ready")
_FOR_A_LINK = ("title", "status", "stand", "created_at", "rolls_back")


@dataclass(frozen=True)
class Share:
    """The children with one status, and their stretch of the bar, in per cent."""

    status: str
    count: int
    start: float
    width: float


def with_undoing(runs: QuerySet[Run]) -> QuerySet[Run]:
    """So that `undoing_of` costs no query. A child has no rollback of its own, and one may have stopped halfway."""
    rolled_back = Exists(Run.objects.filter(rolls_back=OuterRef("id"), status=Status.COMPLETED))
    # Not as EXISTS, for which PostgreSQL reads every effect, however few runs are listed.
    first = Effect.objects.filter(run=OuterRef("id"), status=EffectStatus.UNDONE).values("ordinal")[:1]
    undone = IsNull(Subquery(first), False)
    words = Case(
        When(rolled_back, then=Value("Rolled back")), When(undone, then=Value("Calls undone")), default=Value("")
    )
    return runs.annotate(undoing=words)


def undoing_of(run: Run) -> str:
    """In words, if what a finished run did has been taken back."""
    if run.status not in FINISHED:
        return ""
    found = run if hasattr(run, "undoing") else with_undoing(Run.objects.only("id")).get(id=run.id)
    return str(vars(found)["undoing"])


def relatives(run: Run) -> dict[str, Any]:
    """They all have the run's starter, so whoever sees the run sees them."""
    elder_ids = {"parent": run.parent_id, "original": run.forked_from_id, "rolled_back": run.rolls_back_id}
    elders = with_undoing(Run.objects.only(*_FOR_A_LINK)).in_bulk(filter(None, elder_ids.values()))
    offshoots = Run.objects.filter(Q(forked_from=run) | Q(rolls_back=run)).only(*_FOR_A_LINK).order_by("-created_at")
    latest = list(with_undoing(offshoots)[:_SHOWN_OFFSHOOTS])
    return {
        **{role: elders[run_id] for role, run_id in elder_ids.items() if run_id},
        "forks": [each for each in latest if not each.rolls_back_id],
        "rollbacks": [each for each in latest if each.rolls_back_id],
        "children": _children(run) if run.child_count else None,
    }


def _children(run: Run) -> dict[str, Any]:
    """Of every spawn so far, so that each count is the length of the list that it links to."""
    counts = dict(run.children.values_list("status").annotate(Count("id")))
    total = max(run.child_count, sum(counts.values()))
    shares, start = [], 0.0
    for status in filter(counts.get, _ORDER):
        width = 100 * counts[status] / total
        shares.append(Share(status, counts[status], round(start, 2), round(width, 2)))
        start += width
    return {
        "total": total,
        "completed": counts.get(Status.COMPLETED, 0),
        "shares": shares,
        "unstarted": total - sum(counts.values()),
        "may_start_more": run.planned.exists(),
        "few": with_undoing(run.children.only("parent", *_FOR_A_LINK)).order_by("ordinal")
        if total <= _SHOWN_CHILDREN
        else None,
    }
