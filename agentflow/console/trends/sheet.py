"""What the three pages of charts share: their scope, the addresses of their rows, and their frame."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import Any, NamedTuple
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse

from agentflow.attention.line import workflow_name
from agentflow.console.trends import charts, wording
from agentflow.console.trends.charts import Chart, Figure, Series, Table
from agentflow.console.trends.filters import ChartFilters
from agentflow.figures import bins, reading, upkeep
from agentflow.figures.periods import Period
from audit import clock
from audit.access import account_of

MOST_ROWS = 50


class Tile(NamedTuple):
    id: str
    label: str
    figure: Figure


@lru_cache(maxsize=256)
def _encoded(*named: tuple[str, Sequence[str]]) -> str:
    """It is the same for every bar of a series."""
    return urlencode(named, doseq=True)


class Where:
    """A period and a workflow, as the addresses of their rows name them."""

    def __init__(self, period: Period, workflow: str, paths: dict[str, str]) -> None:
        self._period, self._workflow, self._paths = period, workflow, paths
        moments = {"since": period.since, "until": period.until}
        self._query = "&".join(f"{name}={each.astimezone(UTC):%Y-%m-%dT%H:%MZ}" for name, each in moments.items())
        self._query += f"&{urlencode({'workflow': workflow})}" if workflow else ""

    def during(self, start: datetime) -> "Where":
        return Where(self._period.bar(start), self._workflow, self._paths)

    def of(self, workflow: str) -> "Where":
        return Where(self._period, workflow, self._paths)

    def address(self, route: str, **further: str | Sequence[str]) -> str:
        path = self._paths.get(route) or self._paths.setdefault(route, reverse(route))
        named = ((name, each if isinstance(each, str) else tuple(each)) for name, each in further.items())
        return f"{path}?{self._query}&{_encoded(*named)}".removesuffix("&")

    def count(self, number: int, route: str, **further: str | Sequence[str]) -> Figure:
        return Figure(wording.count(number), self.address(route, **further) if number else "", number)

    def share(self, part: int, whole: int, route: str, **further: str | Sequence[str]) -> Figure:
        if not whole:
            return Figure(wording.NOTHING)
        return Figure(wording.share(part, whole), self.address(route, **further), 100 * part / whole)

    def percentile(self, counts: Mapping[str, int], percent: int, route: str, **further: str) -> Figure:
        seconds = bins.percentile(counts, percent)
        return Figure(wording.duration(seconds), "" if seconds is None else self.address(route, **further), seconds)


Maker = Callable[[Where, Counter[str]], Figure]
"""Makes one figure out of the amounts of one bar, one row of a table, or the whole period."""


class Sheet:
    def __init__(self, request: HttpRequest, scope: reading.Scope) -> None:
        self.request, self.scope = request, scope
        self.whole = Where(scope.period, scope.workflow, {})

    @cached_property
    def places(self) -> list[tuple[str, str]]:
        span = self.scope.period.span
        return [(wording.bar(start, span), wording.tick(start, span)) for start in self.scope.period.starts]

    @cached_property
    def _bars(self) -> dict[datetime, Where]:
        return {start: self.whole.during(start) for start in self.scope.period.starts}

    def along(self, amounts: Mapping[datetime, Counter[str]], make: Maker) -> list[Figure]:
        return [make(where, amounts.get(start) or Counter()) for start, where in self._bars.items()]

    def chart(self, name: str, title: str, series: Sequence[Series], **options: Any) -> Chart:
        return charts.draw(name, title, self.places, series, **options)

    def by_workflow(self, amounts: Mapping[str, Counter[str]], columns: Mapping[str, Maker], by: str) -> Table:
        """Those with the most of the amount `by`. Each name leads to this page, for that workflow alone."""
        rows = []
        for name in sorted(amounts, key=lambda each: (-amounts[each][by], each))[:MOST_ROWS]:
            label = Figure(workflow_name(name), self.narrowed_to(name))
            rows.append((label, [make(self.whole.of(name), amounts[name]) for make in columns.values()]))
        return Table("by-workflow", ["Workflow", *columns], rows)

    def narrowed_to(self, workflow: str) -> str:
        kept = {name: self.request.GET[name] for name in ChartFilters.base_fields if self.request.GET.get(name)}
        return f"{self.request.path}?{urlencode(kept | {'workflow': workflow})}"


def show(request: HttpRequest, template: str, fill: Callable[[Sheet], dict[str, Any]]) -> HttpResponse:
    account_of(request, "engine.operate_runs")
    now = clock.now()
    filters = ChartFilters(request.GET, now)
    context: dict[str, Any] = {"filters": filters, "topic": upkeep.TOPIC}
    if filters.is_valid():
        scope = filters.scope()
        context |= fill(Sheet(request, scope)) | {
            "scope": scope,
            "bar": wording.span(scope.period.span),
            "is_over": scope.period.until <= now,
            "counted_until": reading.counted_until(now),
            "most": MOST_ROWS,
        }
    return render(request, template, context)
