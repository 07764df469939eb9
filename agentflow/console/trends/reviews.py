"""The charts of reviews: what waits for people, how long they take, and what they decide."""

from collections import Counter, defaultdict
from typing import Any
from urllib.parse import urlencode

from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.views.decorators.http import require_safe

from agentflow.console.trends import charts, wording
from agentflow.console.trends.charts import Chart, Figure, Series, Table
from agentflow.console.trends.sheet import MOST_ROWS, Maker, Sheet, Tile, Where, show
from agentflow.figures import counted
from agentflow.figures.reading import Figures

_ROWS = "trends-requests"
_TONES = {"approved": "good", "edited": "active", "rejected": "bad", "returned": "over", "expired": "waiting"}


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return show(request, "console/trends/reviews.html", _fill)


def _fill(sheet: Sheet) -> dict[str, Any]:
    outcomes, decisions = sheet.scope.whole("outcomes"), sheet.scope.whole("decisions")
    ended, took = outcomes.total(), decisions.total()
    waiting, backlog, backlog_by_group = _backlog(sheet)
    return {
        "has_data": bool(ended or took or waiting.value),
        "tiles": [
            Tile("waiting", "Waiting now", waiting),
            Tile("decided", "Decided by people", _decided()(sheet.whole, took)),
            *(Tile(f"decision-p{n}", f"Time to decision, p{n}", _took(n)(sheet.whole, took)) for n in (50, 95)),
        ],
        "shares": [Tile(name, label, _share(name)(sheet.whole, ended)) for name, label in wording.OUTCOMES.items()],
        "charts": [backlog, _chart_of_decisions(sheet, decisions), *_charts_of_outcomes(sheet, outcomes)],
        "backlog_by_group": backlog_by_group,
        "by_group": _by_group(sheet),
    }


def _decided(**further: str) -> Maker:
    return lambda where, counts: where.count(counts.total(), _ROWS, what="decided", **further)


def _took(percent: int, **further: str) -> Maker:
    return lambda where, counts: where.percentile(counts, percent, _ROWS, what="decided", **further)


def _ended(outcome: str) -> Maker:
    return lambda where, amounts: where.count(amounts[outcome], _ROWS, what=outcome)


def _share(outcome: str) -> Maker:
    def make(where: Where, amounts: Counter[str]) -> Figure:
        return where.share(amounts[outcome], amounts.total(), _ROWS, what=outcome)

    return make


def _backlog(sheet: Sheet) -> tuple[Figure, Chart, Table]:
    """As it is now, whatever the period."""
    groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for joined, age, count in sheet.scope.narrow(counted.backlog()).values_list("groups", "age").annotate(n=Count("*")):
        groups[joined][age] = count
    ages, path = sum(groups.values(), Counter[str]()), reverse(_ROWS)

    def listed(count: int, **further: str | list[str]) -> Figure:
        chosen = {"what": "waiting", "workflow": sheet.scope.workflow, **further}
        query = urlencode({name: value for name, value in chosen.items() if value}, doseq=True)
        return Figure(wording.count(count), f"{path}?{query}" if count else "", count)

    rows = []
    for joined in sorted(groups, key=lambda each: (-groups[each].total(), each))[:MOST_ROWS]:
        cells = [listed(groups[joined][age], groups=joined, age=age) for age in wording.AGES]
        rows.append((Figure(wording.groups(joined)), [listed(groups[joined].total(), groups=joined), *cells]))
    chart = charts.draw(
        "backlog",
        "Backlog by age",
        [
            (label, label.replace("Under ", "<").replace("Over ", ">").replace(" to ", "–"))
            for label in wording.AGES.values()
        ],
        [Series("Waiting", [listed(ages[age], age=age) for age in wording.AGES], "active")],
        across="Age",
        note="Requests that wait now, whatever the period.",
        when_empty="No request is waiting.",
    )
    return listed(ages.total()), chart, Table("backlog-by-group", ["Group", "In all", *wording.AGES.values()], rows)


def _chart_of_decisions(sheet: Sheet, decisions: Figures) -> Chart:
    bars = decisions.by_start()
    return sheet.chart(
        "decisions",
        "Time to decision",
        [
            Series("p50", sheet.along(bars, _took(50)), "active", "line"),
            Series("p95", sheet.along(bars, _took(95)), "waiting", "dashed"),
            Series("Decided", sheet.along(bars, _decided()), shape="none"),
        ],
        unit="seconds",
        note="From a request's opening until people settled it.",
        when_empty="Nobody decided a request in this period.",
    )


def _charts_of_outcomes(sheet: Sheet, outcomes: Figures) -> list[Chart]:
    bars, when_empty = outcomes.by_start(), "No approval ended in this period."
    counts = [Series(wording.OUTCOMES[each], sheet.along(bars, _ended(each)), _TONES[each]) for each in _TONES]
    shares = [Series(wording.OUTCOMES[each], sheet.along(bars, _share(each)), _TONES[each]) for each in _TONES]
    return [
        sheet.chart(
            "outcomes", "Approvals ended", counts, note="Edited means approved after an edit.", when_empty=when_empty
        ),
        sheet.chart(
            "shares",
            "Share of each outcome",
            shares,
            unit="percent",
            note="Without the requests that were withdrawn.",
            when_empty=when_empty,
        ),
    ]


def _by_group(sheet: Sheet) -> Table:
    groups, rows = sheet.scope.parts("decisions").by_part(), []
    for joined in sorted(groups, key=lambda each: (-groups[each].total(), each))[:MOST_ROWS]:
        makers = [_decided(groups=joined), _took(50, groups=joined), _took(95, groups=joined)]
        rows.append((Figure(wording.groups(joined)), [make(sheet.whole, groups[joined]) for make in makers]))
    return Table("by-group", ["Group", "Decided", "p50", "p95"], rows)
