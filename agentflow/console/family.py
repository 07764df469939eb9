"""A run's relatives as its page shows them, in a few queries however many there are."""

from dataclasses import dataclass
from typing import Any

from django.db.models import Count, Q

from agentflow.engine.models import Run
from agentflow.engine.statuses import Status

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


def relatives(run: Run) -> dict[str, Any]:
    """They all have the run's starter, so whoever sees the run sees them."""
    elder_ids = {"parent": run.parent_id, "original": run.forked_from_id, "rolled_back": run.rolls_back_id}
    elders = Run.objects.only(*_FOR_A_LINK).in_bulk(filter(None, elder_ids.values()))
    offshoots = Run.objects.filter(Q(forked_from=run) | Q(rolls_back=run)).only(*_FOR_A_LINK).order_by("-created_at")
    latest = list(offshoots[:_SHOWN_OFFSHOOTS])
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
        "few": run.children.only("parent", *_FOR_A_LINK).order_by("ordinal") if total <= _SHOWN_CHILDREN else None,
    }
