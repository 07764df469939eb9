"""A worker's part: it gathers timings in memory, and hands them in now and then, so that a step costs no statement."""

import atexit
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from typing import Any

from django.db import connection

from agentflow.engine import routines, timings
from agentflow.engine.models import Run
from agentflow.figures import bins, periods
from agentflow.figures.models import LONGEST_PART, Report
from agentflow.figures.sums import Addition, Additions, Place
from audit.outages import DATABASE_LOST

_PAUSE_SECONDS = 2.0


class Gatherer:
    def __init__(self) -> None:
        self._gathered: Additions = defaultdict(Addition)
        self._mutex = threading.Lock()

    def note(self, kind: str, run: Run, step: str, at: datetime, seconds: float, **_: Any) -> None:
        place = Place(kind, step[:LONGEST_PART], periods.start_of(at, periods.FINEST), run.workflow)
        timing = [round(seconds, 6), str(run.id), step, round(at.timestamp())]
        with self._mutex:
            self._gathered[place].add({bins.of(seconds): 1}, [timing])

    def hand_in_timings(self) -> None:
        with self._mutex:
            taken, self._gathered = self._gathered, defaultdict(Addition)
        if not taken:
            return
        sums = [
            [place.measure, place.part, place.start.isoformat(), place.workflow, each.amounts, each.slowest]
            for place, each in taken.items()
        ]
        try:
            Report.objects.create(sums=sums)
        except DATABASE_LOST:
            with self._mutex:
                for place, each in taken.items():
                    self._gathered[place].add(each.amounts, each.slowest)
            raise


def read(report: Report, into: Additions) -> None:
    for measure, part, start, workflow, amounts, slowest in report.sums:
        into[Place(measure, part, datetime.fromisoformat(start), workflow)].add(amounts, slowest)


@contextmanager
def running() -> Iterator[None]:
    gatherer = Gatherer()
    timings.measured.connect(gatherer.note)
    try:
        with routines.repeating(gatherer.hand_in_timings, _PAUSE_SECONDS):
            yield
    finally:
        timings.measured.disconnect(gatherer.note)
        with suppress(*DATABASE_LOST):
            gatherer.hand_in_timings()
        connection.close()


def until_exit(**_: Any) -> None:
    stack = ExitStack()
    stack.enter_context(running())
    atexit.register(stack.close)
