"""The charts of spend: tokens, what a completed run costs, and what retries waste."""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, TypeVar

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agentflow.console.trends import wording
from agentflow.console.trends.charts import Chart, Figure, Series, Table
from agentflow.console.trends.sheet import MOST_ROWS, Maker, Sheet, Tile, Where, show
from agentflow.engine.costs.spending import in_dollars
from agentflow.figures.reading import spent

K = TypeVar("K", bound=Hashable)

_ROWS = "trends-calls"


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return show(request, "console/trends/spend.html", _fill)


def _fill(sheet: Sheet) -> dict[str, Any]:
    costs, events = sheet.scope.whole("spend"), sheet.scope.whole("runs")
    total, whole = costs.total() + events.total(), sheet.whole
    columns = _columns() | {"Completed runs": _completed, "Cost per completed run": _per_run}
    workflows = _with_runs(costs.by_workflow(), events.by_workflow())
    return {
        "has_data": bool(total["calls"]),
        "tiles": [
            Tile("spent", "Spent", _dollars()(whole, total)),
            Tile("per-run", "Per completed run", _per_run(whole, total)),
            Tile("wasted", "Lost to retries", _dollars(what="wasted")(whole, total)),
            Tile("tokens-in", "Tokens in", _number("input_tokens")(whole, total)),
            Tile("tokens-out", "Tokens out", _number("output_tokens")(whole, total)),
        ],
        "unknown": _number("unknown_calls", what="unknown")(whole, total),
        "charts": _charts(sheet, _with_runs(costs.by_start(), events.by_start())),
        "by_workflow": None if sheet.scope.workflow else sheet.by_workflow(workflows, columns, "usd"),
        "by_source": _by_source(sheet),
    }


def _with_runs(costs: Mapping[K, Counter[str]], events: Mapping[K, Counter[str]]) -> dict[K, Counter[str]]:
    """Where something was spent."""
    return {key: amounts + events.get(key, Counter()) for key, amounts in costs.items()}


def _dollars(**further: str) -> Maker:
    """What is unknown is never shown as nothing."""

    def make(where: Where, amounts: Counter[str]) -> Figure:
        total = spent(amounts, wasted=further.get("what") == "wasted")
        if further.get("what") == "used":
            total = spent(amounts - Counter({name: amounts[f"wasted_{name}"] for name in amounts}))
        text = _at_least(in_dollars(total.usd), total.calls, total.unknown_calls)
        return Figure(text, where.address(_ROWS, **further) if total.calls else "", float(total.usd))

    return make


def _per_run(where: Where, amounts: Counter[str]) -> Figure:
    total = spent(amounts)
    if not (amounts["completed"] and total.calls):
        return Figure(wording.NOTHING)
    each = total.usd / amounts["completed"]
    text = _at_least(in_dollars(each), total.calls, total.unknown_calls)
    return Figure(text, where.address(_ROWS), None if total.calls == total.unknown_calls else float(each))


def _at_least(known: str, calls: int, unknown_calls: int) -> str:
    return known if not unknown_calls else "Unknown" if unknown_calls == calls else f"≥ {known}"


def _number(name: str, **further: str) -> Maker:
    return lambda where, amounts: where.count(amounts[name], _ROWS, **further)


def _completed(where: Where, amounts: Counter[str]) -> Figure:
    return where.count(amounts["completed"], "trends-events", what="completed")


def _columns(**further: str) -> dict[str, Maker]:
    return {
        "Spent": _dollars(**further),
        "Lost to retries": _dollars(what="wasted", **further),
        "Calls": _number("calls", **further),
        "Tokens in": _number("input_tokens", **further),
        "Tokens out": _number("output_tokens", **further),
    }


def _charts(sheet: Sheet, bars: Mapping[Any, Counter[str]]) -> list[Chart]:
    wasted = Series("Lost to retries", sheet.along(bars, _dollars(what="wasted")), "bad")
    return [
        sheet.chart(
            "spend",
            "Cost",
            [Series("Put to use", sheet.along(bars, _dollars(what="used")), "active"), wasted],
            unit="dollars",
            note="Calls to models, and the costs that actions report.",
            when_empty="Nothing was spent in this period.",
        ),
        sheet.chart(
            "tokens",
            "Tokens",
            [
                Series("In", sheet.along(bars, _number("input_tokens")), "active"),
                Series("Out", sheet.along(bars, _number("output_tokens")), "waiting"),
                Series("In, from the cache", sheet.along(bars, _number("cache_read_tokens")), shape="none"),
            ],
            note="As the providers counted them.",
            when_empty="No call reported any tokens in this period.",
        ),
        sheet.chart(
            "per-run",
            "Cost per completed run",
            [
                Series("Cost per run", sheet.along(bars, _per_run), "good", "line"),
                Series("Spent", sheet.along(bars, _dollars()), shape="none"),
                Series("Completed runs", sheet.along(bars, _completed), shape="none"),
            ],
            unit="dollars",
            note="All costs, those of failed runs too, over the runs completed.",
            when_empty="Nothing was spent in this period.",
        ),
        sheet.chart(
            "wasted",
            "Cost lost to retries",
            [wasted, Series("Calls", sheet.along(bars, _number("wasted_calls", what="wasted")), shape="none")],
            unit="dollars",
            note="Attempts that failed, were cut off, or answered too late.",
            when_empty="Nothing was lost to retries in this period.",
        ),
    ]


def _by_source(sheet: Sheet) -> Table:
    sources, rows = sheet.scope.parts("spend").by_part(), []
    for name in sorted(sources, key=lambda each: (-sources[each]["usd"], each))[:MOST_ROWS]:
        rows.append((Figure(name), [make(sheet.whole, sources[name]) for make in _columns(source=name).values()]))
    return Table("by-source", ["Model or action", *_columns()], rows)
