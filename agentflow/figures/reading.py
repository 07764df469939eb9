"""Reading the sums of a period, and counting what stands now."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from django.db.models import Count, Max, Min, QuerySet

from agentflow.engine.costs.spending import Total
from agentflow.engine.models import CostOutcome, Run
from agentflow.engine.statuses import UNFINISHED, Status
from agentflow.figures import counted, summing, sums
from agentflow.figures.models import ALL, EVER, TIMES, Measure, Progress, Sum
from agentflow.figures.periods import Period
from audit.models import Event

K = TypeVar("K", bound=Hashable)

_AT_REST = [Status.WAITING.value, Status.PAUSED.value, Status.FAILED.value]
"""These can be very many, and are counted from an index of their own."""
_BEHIND_AFTER = timedelta(seconds=15)


class Row(NamedTuple):
    part: str
    start: datetime
    workflow: str
    amounts: Mapping[str, int]


class Figures:
    """Some rows of one measure, to be added up in several ways."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._rows = list(rows)

    def total(self) -> Counter[str]:
        return Counter(_added(self._bars.values()))

    def by_start(self) -> defaultdict[datetime, Counter[str]]:
        return defaultdict(Counter, {start: each.copy() for start, each in self._bars.items()})

    def by_workflow(self) -> defaultdict[str, Counter[str]]:
        return self._by(lambda row: row.workflow)

    def by_part(self) -> defaultdict[str, Counter[str]]:
        return self._by(lambda row: row.part)

    def _by(self, key: Callable[[Row], K]) -> defaultdict[K, Counter[str]]:
        found: defaultdict[K, list[Mapping[str, int]]] = defaultdict(list)
        for row in self._rows:
            found[key(row)].append(row.amounts)
        return defaultdict(Counter, {name: Counter(_added(each)) for name, each in found.items()})

    @cached_property
    def _bars(self) -> Mapping[datetime, Counter[str]]:
        return self._by(lambda row: row.start)


def _added(amounts: Iterable[Mapping[str, int]]) -> dict[str, int]:
    """There can be thousands, and a plain dict is much quicker than a Counter."""
    total: dict[str, int] = {}
    for each in amounts:
        for name, amount in each.items():
            total[name] = total.get(name, 0) + amount
    return total


@dataclass(frozen=True)
class Scope:
    period: Period
    workflow: str = ""
    """Blank for all."""

    def whole(self, measure: str) -> Figures:
        return self._read(measure, self._sums(measure).filter(part=""), with_parts=False)

    def parts(self, measure: str) -> Figures:
        return self._read(measure, self._sums(measure).exclude(part=""), with_parts=True)

    def part(self, measure: str, name: str) -> Figures:
        return self._read(measure, self._sums(measure).filter(part=name), with_parts=True)

    def slowest(self, measure: str, step: str = "") -> list[list[Any]]:
        kept = self._sums(measure).filter(part=step).values_list("slowest", flat=True)
        return sorted((timing for each in kept for timing in each), reverse=True)[: sums.MOST_SLOWEST]

    def events(self, *happenings: str) -> QuerySet[Event]:
        """History has no index that finds events by time, so the sums say between which ids to look."""
        holding = self._sums(Measure.RUNS).filter(part="", amounts__has_any_keys=happenings)
        lowest, highest = holding.aggregate(Min("lowest"), Max("highest")).values()
        if lowest is None:
            return Event.objects.none()
        return self.narrow(counted.events(*happenings), "at").filter(id__range=(lowest, highest))

    def narrow(self, rows: QuerySet[Any], column: str | None = None) -> QuerySet[Any]:
        """To the workflow and, by the time in `column`, to the period."""
        if column:
            rows = rows.filter(**{f"{column}__gte": self.period.since, f"{column}__lt": self.period.until})
        return rows.filter(workflow=self.workflow) if self.workflow else rows

    def _sums(self, measure: str) -> QuerySet[Sum]:
        stored = self.narrow(Sum.objects.filter(span=int(self.period.span.total_seconds()), measure=measure), "start")
        return stored.filter(workflow=ALL) if measure in TIMES and not self.workflow else stored

    def _read(self, measure: str, stored: QuerySet[Sum], *, with_parts: bool) -> Figures:
        rows = [Row(*row) for row in stored.values_list(*Row._fields)]
        if measure == Measure.SPEND:
            lost = self.narrow(counted.costs().filter(outcome=CostOutcome.LOST), "at")
            rows += [
                Row(at.part if with_parts else "", at.start, at.workflow, amounts)
                for at, amounts in summing.of_costs(lost, self.period.span)
            ]
        return Figures(rows)


def spent(amounts: Mapping[str, int], *, wasted: bool = False) -> Total:
    found: dict[str, Any] = {each.name: amounts.get("wasted_" * wasted + each.name, 0) for each in fields(Total)}
    found["usd"] = Decimal(found["usd"]).scaleb(-summing.PLACES)
    return Total(**found)


def standing(workflow: str = "") -> list[tuple[str, str, str, int]]:
    """How many runs that may yet go on have each workflow, step and status."""
    runs = Run.objects.filter(**{"workflow": workflow} if workflow else {})
    counts = runs.values_list("workflow", "step", "status").annotate(count=Count("*"))
    moving = [each for each in UNFINISHED if each not in _AT_REST]
    return list(counts.filter(status__in=_AT_REST).union(counts.filter(status__in=moving), all=True))


def workflows() -> list[str]:
    """All that have had a run, loaded or not."""
    ever = Sum.objects.filter(span=EVER, measure=Measure.RUNS).exclude(workflow="")
    return list(ever.values_list("workflow", flat=True))


def counted_until(now: datetime) -> datetime | None:
    """None, unless events have been waiting for longer than a working scheduler lets them."""
    through = Progress.objects.values_list("through", flat=True).first() or 0
    oldest = Event.objects.filter(id__gt=through).order_by("id").values_list("at", flat=True).first()
    return oldest if oldest and oldest < now - _BEHIND_AFTER else None
