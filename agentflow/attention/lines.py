"""The one source of what needs attention: for the dashboard, for alerts, for metrics and for the terminal."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from agentflow.attention import approved, failures, machinery, requests, standing
from agentflow.attention.line import Kind, Line
from agentflow.engine import presence
from agentflow.engine.models import Process
from agentflow.engine.obstacles import restores
from audit import clock
from audit.database.outages import DATABASE_LOST

_READ_IN_PASSING = 50
_URGENCY = {kind: place for place, kind in enumerate(Kind)}


@dataclass(frozen=True)
class Look:
    """The lines, and what they were judged by."""

    now: datetime
    lines: list[Line]
    runs: list[standing.Standing]
    workers: list[Process]
    schedulers: list[Process]
    silent: list[Process]
    """Those that were lost in the last hour, whether or not others have taken their place."""


def current() -> list[Line]:
    """The most urgent first."""
    return look().lines


def look(following: Collection[str] = ()) -> Look:
    """`following` holds the keys of lines that are wanted even if they are too small to be shown."""
    # A scheduler does this too, but may be behind or silent. A database that can only be read still gets its lines.
    with suppress(*DATABASE_LOST):
        failures.read(_READ_IN_PASSING)
        approved.read(_READ_IN_PASSING)
    runs, known, now = standing.count(), list(Process.objects.order_by("started_at")), clock.now()
    workers, schedulers = (machinery.live(known, role, now) for role in (presence.WORKER, presence.SCHEDULER))
    groups = [key.partition(":")[2] for key in following if key.startswith(f"{Kind.FAILED}:")]
    found = [
        *machinery.processes(known, now),
        *machinery.stops(),
        *standing.unattended(runs, workers),
        *requests.for_operators(),
        *approved.lines(),
        *failures.lines(groups),
        *requests.undecidable(),
        *requests.overdue(now),
        *machinery.schedules(),
        *machinery.undelivered(),
        # A restored database is not sealed until its own line has been seen to.
        *([] if restores.holding() else machinery.late_seal(bool(schedulers), now)),
    ]
    found.sort(key=lambda line: (line.is_routine, _URGENCY[line.kind]))
    silent = [each for each in known if each not in workers and each not in schedulers]
    return Look(now, found, runs, workers, schedulers, silent)
