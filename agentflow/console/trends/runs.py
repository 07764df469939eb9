"""The charts of runs: how many start and end, how long their work takes and waits, and how often it is tried again."""

from collections import Counter, defaultdict
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe

from agentflow.console.trends import standing, wording
from agentflow.console.trends.charts import Chart, Figure, Series, Table
from agentflow.console.trends.sheet import MOST_ROWS, Maker, Sheet, Tile, Where, show
from agentflow.figures.reading import Figures

_ENDINGS = {"completed": "good", "failed": "bad", "cancelled": "over"}
_SETBACKS = {"step_retried": "active", "call_retried": "waiting", "run_retried": "over", "recovered": "bad"}
_RETRIES = [each for each in _SETBACKS if each != "recovered"]
_TIMINGS = {
    "step": ("How long a step's own code ran.", "No step ran in this period."),
    "lag": ("How long a run that was due waited for a worker.", "No worker took up a run in this period."),
    "call": ("How long an attempt at an action or a model took.", "No call was made in this period."),
}


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return show(request, "console/trends/runs.html", _fill)


def _fill(sheet: Sheet) -> dict[str, Any]:
    events = sheet.scope.whole("runs")
    timings = {name: sheet.scope.whole(name) for name in _TIMINGS}
    totals = {name: each.total() for name, each in timings.items()}
    total, whole = events.total(), sheet.whole
    tiles = [
        Tile("started", "Started", _happened("started")(whole, total)),
        Tile("finished", "Finished", _happened(*_ENDINGS)(whole, total)),
        Tile("completion", "Completion rate", _completion(whole, total)),
        Tile("retries", "Retries", _happened(*_RETRIES)(whole, total)),
        Tile("recoveries", "Recoveries", _happened("recovered")(whole, total)),
    ]
    times = [
        Tile(f"{name}-p{percent}", f"{wording.TIMINGS[name]}, p{percent}", _timed(name, percent)(whole, totals[name]))
        for name in ("step", "lag")
        for percent in (50, 95)
    ]
    started, rate, setbacks = _charts_of_events(sheet, events)
    return {
        "has_data": bool(total or any(totals.values())),
        "tiles": tiles,
        "times": times,
        "charts": [started, rate, *(_chart_of_timing(sheet, name, each) for name, each in timings.items()), setbacks],
        "breakdown": _by_step(sheet) if sheet.scope.workflow else _by_workflow(sheet, events),
        "standing": standing.now(sheet),
    }


def _happened(*names: str) -> Maker:
    return lambda where, amounts: where.count(sum(amounts[each] for each in names), "trends-events", what=names)


def _completion(where: Where, amounts: Counter[str]) -> Figure:
    ended = sum(amounts[each] for each in _ENDINGS)
    return where.share(amounts["completed"], ended, "trends-events", what=list(_ENDINGS))


def _timed(measure: str, percent: int, **further: str) -> Maker:
    return lambda where, counts: where.percentile(counts, percent, "trends-timings", what=measure, **further)


def _measured(measure: str, **further: str) -> Maker:
    return lambda where, counts: where.count(counts.total(), "trends-timings", what=measure, **further)


def _charts_of_events(sheet: Sheet, events: Figures) -> tuple[Chart, Chart, Chart]:
    bars = events.by_start()

    def stacked(tones: dict[str, str]) -> list[Series]:
        return [Series(wording.HAPPENINGS[each], sheet.along(bars, _happened(each)), tones[each]) for each in tones]

    return (
        sheet.chart(
            "runs",
            "Runs started and finished",
            [Series("Started", sheet.along(bars, _happened("started")), "active", "line"), *stacked(_ENDINGS)],
            note="A run that is retried finishes more than once.",
            when_empty="No run started or finished in this period.",
        ),
        sheet.chart(
            "completion",
            "Completion rate",
            [
                Series("Completed", sheet.along(bars, _completion), "good", "line"),
                Series("Finished", sheet.along(bars, _happened(*_ENDINGS)), shape="none"),
            ],
            unit="percent",
            note="Of the runs that completed, failed or were cancelled.",
            when_empty="No run finished in this period.",
        ),
        sheet.chart(
            "retries",
            "Retries and recoveries",
            stacked(_SETBACKS),
            note="A recovery takes a run from a worker that was lost.",
            when_empty="Nothing was retried in this period, and no worker was lost.",
        ),
    )


def _chart_of_timing(sheet: Sheet, measure: str, figures: Figures) -> Chart:
    bars, (note, when_empty) = figures.by_start(), _TIMINGS[measure]
    series = [
        Series("p50", sheet.along(bars, _timed(measure, 50)), "active", "line"),
        Series("p95", sheet.along(bars, _timed(measure, 95)), "waiting", "dashed"),
        Series("Measured", sheet.along(bars, _measured(measure)), shape="none"),
    ]
    return sheet.chart(measure, wording.TIMINGS[measure], series, unit="seconds", note=note, when_empty=when_empty)


def _by_workflow(sheet: Sheet, events: Figures) -> Table:
    columns = {wording.HAPPENINGS[each]: _happened(each) for each in ("started", *_ENDINGS)}
    columns |= {"Completion rate": _completion, "Retries": _happened(*_RETRIES), "Recoveries": _happened("recovered")}
    return sheet.by_workflow(events.by_workflow(), columns, "started")


def _by_step(sheet: Sheet) -> Table:
    steps: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for measure in _TIMINGS:
        for step, counts in sheet.scope.parts(measure).by_part().items():
            steps[step][measure] = counts
    columns = [(measure, percent) for measure in _TIMINGS for percent in (50, 95)]
    rows = []
    for step in sorted(steps, key=lambda each: (-steps[each]["step"].total(), each))[:MOST_ROWS]:
        times = [_timed(measure, percent, step=step)(sheet.whole, steps[step][measure]) for measure, percent in columns]
        rows.append((Figure(step), [_measured("step", step=step)(sheet.whole, steps[step]["step"]), *times]))
    headings = [f"{wording.TIMINGS[measure]}, p{percent}" for measure, percent in columns]
    return Table("by-step", ["Step", "Times run", *headings], rows)
