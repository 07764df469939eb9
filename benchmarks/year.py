"""A year of work for the dashboards to show: copies of a few real runs, made in SQL so that a million take minutes.

The copies share their originals' keys, and their events do not chain. Nothing that a dashboard does looks at that.
"""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.db import connection

from agentflow.attention import failures
from agentflow.engine.models import Cost, Effect, Run
from agentflow.figures import bins, periods, sums
from agentflow.testing import storage
from approvals.models import Decision, Obligation
from audit import clock
from audit.models import Event
from audit.seals import sealing
from tests.support.driving import Engine
from tests.support.paying import define_search
from tests.support.refunds import define_refund

WORKFLOWS = ["stopwatch", *(f"workflow-{each}" for each in range(1, 10))]
STEPS = ["request", "resume", "check", "book", "tell"]
DAYS = 371
_ROOM_FOR_EVENTS = 10**9

# `draw` decides a run's fate: of 1,000, 10 wait for a person, 20 sleep, 10 have failed and 10 were cancelled.
_PLAN = f"""
CREATE TEMPORARY TABLE plan AS
SELECT *, CASE WHEN draw < 30 THEN 'waiting' WHEN draw < 40 THEN 'failed' WHEN draw < 50 THEN 'cancelled'
        ELSE 'completed' END AS status,
    CASE WHEN draw < 10 THEN 'pending' WHEN draw < 700 THEN NULL WHEN draw < 940 THEN 'approved'
        WHEN draw < 980 THEN 'rejected' ELSE 'expired' END AS asked,
    least(began + interval '1 s' * exp(3 + 8 * random()), now()) AS ended
FROM (
    SELECT n, md5('run' || n)::uuid AS run, md5('effect' || n)::uuid AS effect, md5('request' || n)::uuid AS request,
        now() - interval '{DAYS} days' * (1 - n::float / %(runs)s) AS began,
        floor(CASE WHEN random() < %(more_pending)s THEN 10 ELSE 1000 END * random())::int AS draw,
        (%(workflows)s::text[])[1 + floor({len(WORKFLOWS)} * random() ^ 2)] AS workflow,
        (%(steps)s::text[])[1 + floor({len(STEPS)} * random() ^ 2)] AS step,
        ARRAY[(ARRAY['finance', 'legal', 'support', 'treasury'])[1 + floor(4 * random() ^ 2)]] AS groups,
        random() < 0.5 AS calls, random() < 0.04 AS is_retried
    FROM generate_series(1, %(runs)s) AS n
) AS drawn
"""
_EVENTS = """plan, LATERAL (
    SELECT 10 + more, 'step.entered', ended, NULL::uuid, true FROM generate_series(1, {more_steps}) AS more
    UNION ALL VALUES
    (1, 'run.started', began, NULL, true),
    (2, 'step.failed', began, NULL, n % 50 = 0),
    (3, 'run.orphaned', began, NULL, n % 997 = 0),
    (4, 'effect.missed', began, effect, calls AND is_retried),
    (6, 'effect.done', began, effect, calls),
    (7, 'obligation.opened', began, request, asked IS NOT NULL),
    (8, 'obligation.' || asked, ended, request, asked <> 'pending'),
    (9, 'step.entered', ended, NULL, true),
    (10, 'run.' || status, ended, NULL, status <> 'waiting')
) AS event (seq, kind, at, ref, happened) WHERE happened"""
# What a trigger would have noted.
_FAILURES = """
INSERT INTO attention_failure (run_id, workflow, step, cause, at)
SELECT id, workflow, step, cause, updated_at FROM engine_run WHERE status = 'failed' ORDER BY updated_at
"""


def fill(runs: int, reviewer: Any, *, more_pending: float = 0, more_steps: int = 0) -> None:
    """`more_pending` is a further share of runs that wait for a person, and `more_steps` adds events to each."""
    with connection.cursor() as cursor:
        # The copies' events go below what has been sealed, or the scheduler would spend the benchmark sealing them.
        cursor.execute("SELECT setval(pg_get_serial_sequence('audit_event', 'id'), %s)", [_ROOM_FOR_EVENTS])
    engine, refund = Engine(), define_refund().workflow
    approved, searched = engine.approve(engine.start(refund), reviewer), engine.start(define_search().flow)
    for _ in ("the events", "the gap before them"):
        sealing.seal()
    with storage.past_the_triggers() as cursor, _without_indexes(cursor):
        cursor.execute("SET LOCAL maintenance_work_mem = '512MB'; SELECT setseed(0)")
        cursor.execute(_PLAN, {"runs": runs, "workflows": WORKFLOWS, "steps": STEPS, "more_pending": more_pending})
        _copy_runs(approved)
        _copy_requests(Obligation.objects.get(owner_id=approved.id))
        _copy_calls(searched.costs.get())
        _copy(
            Event.objects.get(trail=approved.id, seq=approved.seq),
            _EVENTS.format(more_steps=more_steps),
            id="1000 + row_number() OVER ()",
            trail="run",
            step="plan.step",
            about="plan.workflow",
            **{name: f"event.{name}" for name in ("seq", "kind", "at", "ref")},
        )
        cursor.execute("DROP TABLE plan")
        cursor.execute(_FAILURES)
    while failures.read(1000):
        pass
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _copy_runs(original: Run) -> None:
    original.ending_box = original.cipher.write({"message": "The sample service did not answer."}, "ending")
    original.save(update_fields=["ending_box"])
    _copy(
        original,
        "plan",
        **{name: f"plan.{name}" for name in ("workflow", "step", "status")},
        id="run",
        title="'Sample run ' || n",
        stand="CASE WHEN draw < 10 THEN 'approval' WHEN draw < 30 THEN 'timer' ELSE '' END",
        wake_at="CASE WHEN draw BETWEEN 10 AND 29 THEN now() + interval '30 days' END",
        cause="CASE WHEN plan.status <> 'failed' THEN '' WHEN n % 5 = 0 THEN 'timeout' ELSE 'error' END",
        created_at="began",
        updated_at="ended",
    )


def _copy_requests(original: Obligation) -> None:
    _copy(
        original,
        "plan WHERE asked IS NOT NULL",
        id="request",
        owner_id="run",
        asked_by="workflow",
        status="asked",
        reviewers="groups",
        audience="groups",
        revision="1 + (asked = 'approved' AND n % 9 = 0)::int",
        created_at="began",
        deadline="CASE asked WHEN 'expired' THEN ended ELSE now() + interval '30 days' END",
        settled_at="CASE WHEN asked <> 'pending' THEN ended END",
        remind_at="NULL",
    )
    decision: Decision = original.decisions.get()
    _copy(decision, "plan WHERE asked IN ('approved', 'rejected')", obligation_id="request", at="ended")


def _copy_calls(line: Cost) -> None:
    effect: Effect = line.effect
    moments = dict.fromkeys(["created_at", "started_at", "finished_at"], "began")
    _copy(effect, "plan WHERE calls", id="effect", run_id="run", **moments)
    _copy(
        line,
        "plan, (VALUES (4, 'failed'), (6, 'done')) AS line (seq, outcome) "
        "WHERE calls AND (is_retried OR line.outcome = 'done')",
        run_id="run",
        effect_id="effect",
        seq="line.seq",
        outcome="line.outcome",
        at="began",
        model="'sample-model-' || n % 3",
        input_tokens="500 + draw * 4",
        output_tokens="50 + draw",
        usd="0.002 + draw * 0.00002",
    )


def _copy(original: Any, source: str, **changed: str) -> None:
    """One copy for each row of `source`, with these columns as SQL."""
    options = original._meta
    kept = {each.column: f'original."{each.column}"' for each in options.concrete_fields if each != options.auto_field}
    columns = kept | changed
    names = ", ".join(f'"{name}"' for name in columns)
    first = f"(SELECT * FROM {options.db_table} WHERE id = '{original.id}') AS original"
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {options.db_table} ({names}) SELECT {', '.join(columns.values())} FROM {first}, {source}"
        )


@contextmanager
def _without_indexes(cursor: Any) -> Iterator[None]:
    """Building one afterwards is many times quicker than keeping it up."""
    cursor.execute(
        """
        SELECT coalesce('ALTER TABLE ' || indrelid::regclass || ' DROP CONSTRAINT ' || conname,
                        'DROP INDEX ' || indexrelid::regclass),
               coalesce('ALTER TABLE ' || indrelid::regclass || ' ADD CONSTRAINT ' || conname || ' '
                        || pg_get_constraintdef(pg_constraint.oid), pg_get_indexdef(indexrelid))
        FROM pg_index LEFT JOIN pg_constraint ON conindid = indexrelid AND contype = 'u'
        WHERE indrelid = ANY(%s::regclass[]) AND NOT indisprimary
        """,
        [[model._meta.db_table for model in (Run, Event, Effect, Cost, Obligation, Decision)]],
    )
    indexes = cursor.fetchall()
    cursor.execute("; ".join(drop for drop, _ in indexes))
    yield
    cursor.execute("; ".join(build for _, build in indexes))


def add_timings() -> None:
    """For every step of every workflow, in every bar of every chart. Each spreads over some 70 bins."""
    draw, now = random.Random(0), clock.now()
    runs = [str(each) for each in Run.objects.values_list("id", flat=True)[:1000]]
    samples = [sorted(draw.lognormvariate(draw.uniform(-3, -1), 1.4) for _ in range(300)) for _ in range(20)]
    binned = [Counter(map(bins.of, each)) for each in samples]
    bars = {periods.FINEST: 12, periods.HOUR: 24, 6 * periods.HOUR: 28, periods.DAY: 30, periods.WEEK: 53}
    additions: sums.Additions = defaultdict(sums.Addition)
    for start in {periods.start_of(now, span) - back * span for span in bars for back in range(bars[span])}:
        for measure in ("step", "call", "lag"):
            for workflow in WORKFLOWS:
                for step in STEPS:
                    which, at = draw.randrange(len(samples)), round((start + timedelta(seconds=1)).timestamp())
                    slowest = [[each, draw.choice(runs), step, at] for each in samples[which][-sums.MOST_SLOWEST :]]
                    additions[sums.Place(measure, step, start, workflow)].add(binned[which], slowest)
    sums.store(additions, now)
