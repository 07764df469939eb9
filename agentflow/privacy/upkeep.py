"""The scheduler's part, on a thread of its own so that no deadline waits for it. Any number may run at once."""

import logging
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from uuid import UUID

from agentflow.engine.obstacles import restores
from agentflow.engine.worker import routines
from agentflow.privacy import finishing, restoring, retention
from agentflow.privacy.models import Erasure, Periods
from audit import clock
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

SWEEP_EVERY = timedelta(minutes=15)
_PAUSE_SECONDS = 2.0


class Upkeep:
    def __init__(self) -> None:
        self._sweep: Iterator[Erasure | None] = iter(())
        self._sweep_at: datetime | None = None
        self._periods: object = None
        self._newest: UUID | None = None
        """An erasure that was in the database. If it is gone, the database was restored under this process."""
        self._reported: set[UUID] = set()

    def erase_what_is_due(self, seconds: float = 1.0) -> None:
        """`seconds` is about how long each piece of work may take before the next has its turn."""
        now, periods = clock.now(), list(Periods.objects.order_by("workflow").values_list())
        was_restored = self._newest is not None and not Erasure.objects.filter(id=self._newest).exists()
        if self._sweep_at is None or was_restored or periods != self._periods or self._sweep_at <= now:
            _reorder()
            restoring.note_the_unnoted()
            self._sweep, self._sweep_at, self._periods = retention.sweep(), now + SWEEP_EVERY, periods
        for erasure in unfinished():
            self._go_on(erasure, seconds)
        self._sweep_on(now, seconds)
        self._newest = Erasure.objects.order_by("-ordered_at", "-id").values_list("id", flat=True).first()

    def _sweep_on(self, now: datetime, seconds: float) -> None:
        stop_at = time.monotonic() + seconds
        try:
            for erasure in self._sweep:
                # However long a sweep takes, it is not begun again before its end.
                self._sweep_at = now + SWEEP_EVERY
                if erasure:
                    self._go_on(erasure, seconds)
                if time.monotonic() >= stop_at:
                    return
        except DATABASE_LOST:
            # Also a lock that was not to be had. Either has ended the sweep, which begins again.
            self._sweep_at = None
            raise

    def _go_on(self, erasure: Erasure, seconds: float) -> None:
        try:
            restoring.stop_the_revived(erasure)
            finishing.finish(erasure.id, seconds)
        except DATABASE_LOST:
            raise
        except Exception:
            # One that is stuck must neither hold up the others nor fill the log.
            if erasure.id not in self._reported:
                logger.exception("Erasure %s could not be finished, and is tried again.", erasure.id)
            self._reported.add(erasure.id)


def unfinished() -> list[Erasure]:
    return list(Erasure.objects.filter(finished_at=None).order_by("ordered_at"))


def catch_up() -> int:
    """Finish every erasure that can be finished now, and say how many of them a restore had undone."""
    count = restoring.reorder_the_forgotten()
    for erasure in unfinished():
        restoring.stop_the_revived(erasure)
        finishing.finish(erasure.id)
    return count


def undo_a_restore() -> None:
    """Before any page is served, and before any worker takes up a run that had in truth ended."""
    restores.keep_watch()
    if _reorder():
        catch_up()


def _reorder() -> int:
    if count := restoring.reorder_the_forgotten():
        logger.warning("The database had forgotten %s of the witness's erasures. They are applied again.", count)
    return count


def running() -> AbstractContextManager[None]:
    return routines.repeating(Upkeep().erase_what_is_due, _PAUSE_SECONDS)
