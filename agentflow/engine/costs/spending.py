"""Reading the ledger of costs: sums that keep what is unknown apart from what is known."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from decimal import Decimal
from typing import Any
from uuid import UUID

from django.db.models import Count, F, Q, QuerySet, Sum

from agentflow.engine import lineage
from agentflow.engine.models import Cost, CostOutcome, Run
from audit.models import Event

_INTERRUPTIONS = ("run.orphaned", "run.retried")
_MOST_PLACES = 6


@dataclass(frozen=True)
class Total:
    usd: Decimal = Decimal(0)
    """Of the calls whose cost is known."""
    unknown_calls: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0

    def __str__(self) -> str:
        unknown = f"{self.unknown_calls:,} call{'s' * (self.unknown_calls != 1)} of unknown cost"
        if not self.unknown_calls:
            return in_dollars(self.usd)
        return f"{in_dollars(self.usd)} + {unknown}" if self.usd else unknown


def in_dollars(amount: Decimal) -> str:
    """To the cent from a dollar up. Less shows three digits, and never rounds to nothing."""
    if 0 < amount < (least := Decimal(1).scaleb(-_MOST_PLACES)):
        return f"under ${least}"
    places = min(2 - amount.adjusted(), _MOST_PLACES) if 0 < amount < 1 else 2
    whole, _, part = f"{amount:,.{places}f}".partition(".")
    return f"${whole}.{part.rstrip('0'):0<2}"


def of_family(run: Run) -> QuerySet[Cost]:
    """The run's costs, and its descendants'."""
    if run.child_count:
        return Cost.objects.filter(run_id__in=lineage.with_descendants([run.id]))
    return Cost.objects.filter(run_id=run.id) if run.effect_count else Cost.objects.none()


def total(costs: QuerySet[Cost]) -> Total:
    return _read(costs.aggregate(**_sums()))


def totals_by(costs: QuerySet[Cost], what: Any, most: int | None = None) -> dict[Any, Total]:
    """By the value of an expression, the dearest first."""
    rows: Any = costs.values(group=what).annotate(**_sums())
    return {row["group"]: _read(row) for row in rows.order_by("-sum_usd", "-sum_unknown_calls", "group")[:most]}


def wasted(costs: QuerySet[Cost]) -> QuerySet[Cost]:
    return costs.exclude(outcome=CostOutcome.DONE)


def saved_by_resuming(costs: QuerySet[Cost]) -> tuple[Total, int]:
    """What starting afresh after each lost worker and each retry would have paid again, and how many those were."""
    breaks = Event.objects.filter(trail__in=costs.values("run_id"), kind__in=_INTERRUPTIONS).values_list("trail", "seq")
    points: dict[UUID, list[int]] = {}
    for run_id, seq in breaks:
        points.setdefault(run_id, []).append(seq)
    usd, unknown, calls = Decimal(0), 0, 0
    used = costs.filter(outcome=CostOutcome.DONE, run_id__in=points).values_list("run_id", "seq", "usd")
    for run_id, seq, amount in used:
        times = sum(point > seq for point in points[run_id])
        usd, unknown, calls = usd + (amount or 0) * times, unknown + times * (amount is None), calls + times
    return Total(usd, unknown, calls), sum(map(len, points.values()))


def of_families(runs: Iterable[Run]) -> dict[UUID, Total]:
    """For a page of runs: one statement for all that have no children."""
    listed = list(runs)
    alone = Cost.objects.filter(run_id__in=[run.id for run in listed if run.effect_count and not run.child_count])
    found = totals_by(alone, F("run_id"))
    return {run.id: total(of_family(run)) if run.child_count else found.get(run.id, Total()) for run in listed}


def _sums() -> dict[str, Any]:
    counts = {"unknown_calls": Count("id", filter=Q(usd=None)), "calls": Count("id")}
    return {f"sum_{each.name}": counts.get(each.name) or Sum(each.name, default=0) for each in fields(Total)}


def _read(row: dict[str, Any]) -> Total:
    sums = {each.name: row[f"sum_{each.name}"] for each in fields(Total)}
    sums["usd"] = Decimal(f"{sums['usd']:.12f}".rstrip("0").rstrip("."))
    return Total(**sums)
