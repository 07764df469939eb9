"""Every metric, read from the database, so that each web process gives the same. Labels are names from the code."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from django.db.models import Count, Min
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from agentflow.attention import approved, lines, machinery
from agentflow.attention.line import Halts, Kind
from agentflow.engine.statuses import UNFINISHED
from agentflow.figures import bins, counted, reading
from agentflow.figures.models import EVER, Measure, Sum
from approvals import models as approvals

Amounts = Mapping[str, Counter[str]]
"""By workflow."""

_BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 1800, float("inf"))
_LABELS = {bound: floatToGoString(bound) for bound in _BOUNDS}  # type: ignore[no-untyped-call]
_TIMINGS = {
    Measure.STEP: ("step_seconds", "How long steps took."),
    Measure.CALL: ("call_seconds", "How long attempts at calls took."),
    Measure.LAG: ("queue_lag_seconds", "How long runs were ready before a worker took them."),
}


class Collector:
    def collect(self) -> Iterator[Metric]:
        look = lines.look()
        yield from _attention(look)
        yield from _processes(look)
        yield from _backlog(look)
        yield from _totals({each.workflow for each in look.runs})


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"agentflow_{name}", meaning, value)


def _gauges(name: str, meaning: str, labels: str, values: Mapping[tuple[str, ...], float]) -> Metric:
    family = GaugeMetricFamily(f"agentflow_{name}", meaning, labels=labels.split())
    for named, value in sorted(values.items()):
        family.add_metric(named, value)
    return family


def _counters(name: str, meaning: str, labels: str, values: Mapping[tuple[str, ...], float]) -> Metric:
    family = CounterMetricFamily(f"agentflow_{name}", meaning, labels=labels.split())
    for named, value in sorted(values.items()):
        family.add_metric(named, value)
    return family


def _age(since: datetime | None, now: datetime) -> float:
    return max((now - since).total_seconds(), 0) if since else 0


def _attention(look: lines.Look) -> Iterator[Metric]:
    is_halted = any(line.halts == Halts.EVERYTHING for line in look.lines)
    yield _gauge("flowing", "0 while the dashboard says that work is not flowing, and else 1.", int(not is_halted))
    yield _gauges(
        "attention",
        "How many things the lines of each kind count.",
        "kind",
        {(kind.value,): sum(line.count for line in look.lines if line.kind == kind) for kind in Kind},
    )
    waiting = {line.which: line for line in look.lines if line.kind == Kind.NOT_RUN}
    yield _gauges(
        "approved_calls_waiting",
        "Calls that are approved but not yet run.",
        "why",
        {(why,): waiting[why].count if why in waiting else 0 for why in approved.WHYS},
    )
    yield _gauges(
        "approval_lapses_in_seconds",
        "Until the first approval of those calls lapses. Negative once it has.",
        "why",
        {(why,): (line.lapses_at - look.now).total_seconds() for why, line in waiting.items() if line.lapses_at},
    )


def _processes(look: lines.Look) -> Iterator[Metric]:
    live: dict[tuple[str, ...], float] = {("worker",): len(look.workers), ("scheduler",): len(look.schedulers)}
    yield _gauges("processes", "Those with a heartbeat.", "role", live)
    yield _gauge("worker_threads", "Of all live workers.", sum(each.threads for each in look.workers))
    yield _gauge("worker_threads_busy", "Those that hold a run.", sum(each.busy for each in look.workers))
    unsealed = _age(machinery.unsealed_since(), look.now)
    yield _gauge("unsealed_age_seconds", "The age of the oldest event that is not yet sealed.", unsealed)


def _backlog(look: lines.Look) -> Iterator[Metric]:
    runs: dict[tuple[str, ...], float] = {(each.workflow, status): 0 for each in look.runs for status in UNFINISHED}
    for each in look.runs:
        runs[each.workflow, each.status] += each.runs
    yield _gauges("runs", "Runs that are not finished.", "workflow status", runs)
    pending = approvals.Obligation.objects.filter(status=approvals.Status.PENDING, kind=approvals.Kind.APPROVAL)
    found = pending.aggregate(count=Count("*"), oldest=Min("created_at"))
    yield _gauge("approvals_pending", "Approvals that wait for people.", found["count"])
    yield _gauge("oldest_approval_age_seconds", "How long the oldest has waited.", _age(found["oldest"], look.now))


def _totals(unfinished: Iterable[str]) -> Iterator[Metric]:
    """Since the installation began, so these never fall."""
    totals: defaultdict[str, defaultdict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for measure, workflow, amounts in Sum.objects.filter(span=EVER).values_list("measure", "workflow", "amounts"):
        totals[measure][workflow].update(amounts)
    # At 0 until it first happens, or `increase` would miss that time.
    workflows = sorted({*unfinished, *totals[Measure.RUNS]})
    yield _counters(
        "run_events",
        "What has happened to runs.",
        "workflow event",
        {(name, event): totals[Measure.RUNS][name][event] for name in workflows for event in counted.HAPPENINGS},
    )
    ended = totals[Measure.OUTCOMES]
    yield _counters(
        "approvals",
        "How approvals have ended.",
        "workflow outcome",
        {(name, outcome): ended[name][outcome] for name in {*workflows, *ended} for outcome in counted.OUTCOMES},
    )
    usd: dict[tuple[str, ...], float] = {(name,): 0 for name in workflows}
    usd |= {(name,): float(reading.spent(amounts).usd) for name, amounts in totals[Measure.SPEND].items()}
    yield _counters("cost_usd", "What calls with a known price have cost.", "workflow", usd)
    for measure, (name, meaning) in _TIMINGS.items():
        yield _histogram(name, meaning, totals[measure])


def _histogram(name: str, meaning: str, by_workflow: Amounts) -> Metric:
    """Each time counts as the middle of its bin, which is within 5% of it."""
    family = HistogramMetricFamily(f"agentflow_{name}", meaning, labels=["workflow"])
    for workflow, counts in sorted(by_workflow.items()):
        times = sorted((bins.percentile({each: 1}, 100) or 0.0, count) for each, count in counts.items())
        buckets = [(label, sum(n for took, n in times if took <= bound)) for bound, label in _LABELS.items()]
        family.add_metric([workflow], buckets, sum(took * count for took, count in times))
    return family
