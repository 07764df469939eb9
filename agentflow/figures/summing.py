"""Adding each committed event, and each worker's report, to the sums exactly once."""

import math
from collections import defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from django.db import connection, transaction
from django.db.models import BooleanField, Count, DateTimeField, Func, Max, Min, Q, QuerySet, Value
from django.db.models import Sum as Total
from django.db.models.expressions import RawSQL

from agentflow.engine.models import Cost, CostOutcome
from agentflow.figures import bins, counted, gathering, periods, sums
from agentflow.figures.models import Measure, Progress, Report, Sum
from agentflow.figures.sums import Addition, Additions, Place
from approvals.models import Status
from audit import clock
from audit.models import Event
from audit.seals import gaps
from audit.seals.gaps import Gap

PLACES = 12
"""Dollars are summed as whole numbers of the ledger's smallest amount."""

_MOST_EVENTS, _MOST_REPORTS = 10_000, 200
FULL_BATCH = _MOST_REPORTS
"""After a batch with fewer, nothing more was waiting."""
_TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
_HAPPENING_OF = {kind: name for name, kinds in counted.HAPPENINGS.items() for kind in kinds}
_SETTLING = [f"obligation.{each}" for each in (*counted.DECIDED, Status.EXPIRED)]

_IS_DUE = """
SELECT (SELECT max(id) FROM audit_event) > coalesce((SELECT through FROM figures_progress), 0)
    OR EXISTS (SELECT FROM figures_progress WHERE gaps <> '[]') OR EXISTS (SELECT FROM figures_report)
"""
_UNREAD = """
SELECT ARRAY(
    (SELECT id FROM audit_event WHERE id > %(through)s ORDER BY id LIMIT %(most)s)
    UNION
    SELECT late.id FROM unnest(%(firsts)s::bigint[], %(lasts)s::bigint[]) AS gap(low, high), LATERAL (
        SELECT id FROM audit_event WHERE id BETWEEN low AND high ORDER BY id LIMIT %(most)s
    ) AS late
    ORDER BY id LIMIT %(most)s
)
"""
_SETTLED_BY = "SELECT ref FROM audit_event WHERE id = ANY(%s::bigint[]) AND kind = ANY(%s)"
_COSTS_OF = """
SELECT cost.id FROM audit_event AS event JOIN engine_cost AS cost ON cost.run_id = trail AND cost.seq = event.seq
WHERE event.id = ANY(%s::bigint[])
"""


def catch_up() -> None:
    while add_some():
        pass


def add_some() -> int:
    """One batch. Gives how many events and reports it held, which is 0 while another process is at it."""
    with connection.cursor() as cursor:
        cursor.execute(_IS_DUE)
        if not cursor.fetchone()[0]:
            return 0
    Progress.objects.get_or_create(id=1)
    with transaction.atomic(durable=True):
        if (progress := Progress.objects.select_for_update(skip_locked=True).first()) is None:
            return 0
        additions: Additions = defaultdict(Addition)
        now = clock.now()
        if ids := _take_unread(progress):
            # As text, which costs a tenth of what a list does.
            listed = "{" + ",".join(map(str, ids)) + "}"
            newest = Event.objects.filter(_among(listed)).aggregate(newest=Max("at"))["newest"]
            span = next(each for each in periods.KEPT_FOR if periods.is_kept(each, newest, now))
            for count in (_count_runs, _count_requests, _count_costs):
                count(listed, span, additions)
        reports = list(Report.objects.order_by("id")[:_MOST_REPORTS])
        for report in reports:
            gathering.read(report, additions)
        Report.objects.filter(id__in=[each.id for each in reports]).delete()
        sums.store(additions, now)
        progress.save()
    return len(ids) + len(reports)


def forget_fine_sums() -> None:
    """A day after they were last offered, so that none goes from under a page that is being read."""
    now = clock.now()
    for span, kept_for in periods.KEPT_FOR.items():
        if kept_for:
            Sum.objects.filter(span=int(span.total_seconds()), start__lt=now - kept_for - timedelta(days=1)).delete()


def _take_unread(progress: Progress) -> Sequence[int]:
    """Ids do not commit in order, so those that are passed over are watched, as the sealer watches its own."""
    known = [Gap(*gap) for gap in progress.gaps]
    writing = gaps.writers() if known else []
    spans = {"firsts": [gap.first for gap in known], "lasts": [gap.last for gap in known]}
    with connection.cursor() as cursor:
        cursor.execute(_UNREAD, {"through": progress.through, "most": _MOST_EVENTS, **spans})
        ids: list[int] = cursor.fetchone()[0]
    late = [each for each in ids if each <= progress.through]
    progress.gaps = gaps.still_open(known, writing, late, ids[-1] if len(ids) == _MOST_EVENTS else math.inf)
    if passed_over := list(gaps.between(progress.through + 1, ids[-1], ids)) if ids else []:
        writing = gaps.writers()
        progress.gaps += [Gap(first, last, writing) for first, last in passed_over]
    progress.through = max([progress.through, *ids[-1:]])
    return ids


def _among(ids: str) -> RawSQL:
    return RawSQL("id = ANY(%s::bigint[])", [ids], BooleanField())


def _start(column: str, span: timedelta) -> Func:
    return Func(Value(span), column, Value(periods.ORIGIN), function="date_bin", output_field=DateTimeField())


def _count_runs(ids: str, span: timedelta, into: Additions) -> None:
    found: Any = counted.events(*counted.HAPPENINGS).filter(_among(ids))
    rows = found.values_list("workflow", "kind", _start("at", span)).annotate(Count("id"), Min("id"), Max("id"))
    for workflow, kind, start, count, *bounds in rows:
        into[Place(Measure.RUNS, "", start, workflow or "")].add({_HAPPENING_OF[kind]: count}, ids=bounds)


def _count_requests(ids: str, span: timedelta, into: Additions) -> None:
    settled = RawSQL(_SETTLED_BY, [ids, _SETTLING])
    ended: Any = counted.ended_approvals().filter(id__in=settled)
    for workflow, outcome, start in ended.values_list("workflow", "outcome", _start("settled_at", span)):
        into[Place(Measure.OUTCOMES, "", start, workflow)].add({outcome: 1})
    decided: Any = counted.decided().filter(id__in=settled)
    for workflow, groups, took, start in decided.values_list("workflow", "groups", "took", _start("settled_at", span)):
        into[Place(Measure.DECISIONS, groups, start, workflow)].add({bins.of(took.total_seconds()): 1})


def _count_costs(ids: str, span: timedelta, into: Additions) -> None:
    """But for the lines of lost attempts, which go again if their worker reports after all."""
    lines = counted.costs().filter(id__in=RawSQL(_COSTS_OF, [ids])).exclude(outcome=CostOutcome.LOST)
    for place, amounts in of_costs(lines, span):
        into[place].add(amounts)


def of_costs(lines: QuerySet[Cost], span: timedelta) -> list[tuple[Place, dict[str, int]]]:
    """`lines` come from `counted.costs`."""
    totals = {"calls": Count("id"), "unknown_calls": Count("id", filter=Q(usd=None))}
    totals_of_columns = {name: Total(name, default=0) for name in ("usd", *_TOKENS)}
    named = {f"sum_{name}": each for name, each in (totals | totals_of_columns).items()}
    rows: Any = lines
    found = []
    for row in rows.values("workflow", "source", "outcome", start=_start("at", span)).annotate(**named):
        row["sum_usd"] = row["sum_usd"].scaleb(PLACES)
        amounts = {name.removeprefix("sum_"): int(row[name]) for name in named}
        if row["outcome"] != CostOutcome.DONE:
            amounts |= {f"wasted_{name}": amount for name, amount in amounts.items()}
        found.append((Place(Measure.SPEND, row["source"], row["start"], row["workflow"]), amounts))
    return found
