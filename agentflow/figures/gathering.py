"""A worker's part: it gathers timings in memory, and hands them in now and then, so that a step costs no statement."""

import atexit
import heapq
import threading
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any
from uuid import UUID

from django.db import connection

from agentflow.engine.models import Run
from agentflow.engine.worker import routines, timings
from agentflow.figures import bins, periods
from agentflow.figures.models import LONGEST_PART, Report
from agentflow.figures.sums import MOST_SLOWEST, Addition, Additions, Place
from audit.database.outages import DATABASE_LOST

_PAUSE_SECONDS = 2.0
_Timing = tuple[tuple[str, str, str], datetime, float, UUID]


class Gatherer:
    def __init__(self) -> None:
        self._noted: deque[_Timing] = deque()
        self._gathered: Additions = defaultdict(Addition)
        self._mutex = threading.Lock()

    def note(self, kind: str, run: Run, step: str, at: datetime, seconds: float) -> None:
        self._noted.append(((kind, step, run.workflow), at, seconds, run.id))

    def hand_in_timings(self) -> None:
        with self._mutex:
            self._add_up([self._noted.popleft() for _ in range(len(self._noted))])
            if self._gathered:
                sums = [
                    [place.measure, place.part, place.start.isoformat(), place.workflow, each.amounts, each.slowest]
                    for place, each in self._gathered.items()
                ]
                Report.objects.create(sums=sums)
                self._gathered.clear()

    def _add_up(self, noted: list[_Timing]) -> None:
        """Many at once cost a fraction of what each would alone."""
        alike = defaultdict(list)
        for what, at, seconds, run_id in noted:
            alike[what, periods.start_of(at, periods.FINEST)].append((seconds, at, run_id))
        for ((kind, step, workflow), start), found in alike.items():
            slowest = [
                [round(seconds, 6), str(run_id), step, round(at.timestamp())]
                for seconds, at, run_id in heapq.nlargest(MOST_SLOWEST, found)
            ]
            counts = Counter(bins.of(seconds) for seconds, *_ in found)
            self._gathered[Place(kind, step[:LONGEST_PART], start, workflow)].add(counts, slowest)


def read(report: Report, into: Additions) -> None:
    for measure, part, start, workflow, amounts, slowest in report.sums:
        into[Place(measure, part, datetime.fromisoformat(start), workflow)].add(amounts, slowest)


@contextmanager
def running() -> Iterator[None]:
    gatherer = Gatherer()
    timings.listeners.append(gatherer.note)
    try:
        with routines.repeating(gatherer.hand_in_timings, _PAUSE_SECONDS):
            yield
    finally:
        timings.listeners.remove(gatherer.note)
        with suppress(*DATABASE_LOST):
            gatherer.hand_in_timings()
        connection.close()


def until_exit(**_: Any) -> None:
    stack = ExitStack()
    stack.enter_context(running())
    atexit.register(stack.close)
