"""Runs the real worker and scheduler code on the test's thread, so that a test says exactly when each acts."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from uuid import UUID

from agentflow.engine import scheduler
from agentflow.engine.obstacles import restores
from agentflow.engine.versions import deploys
from agentflow.engine.worker import claiming, runner
from agentflow.engine.worker.leases import Leases
from agentflow.testing import storage
from approvals.models import Obligation
from audit.models import Event

_MOST_TURNS = 10_000


class Crash(BaseException):
    """Raised anywhere in the engine or in an author's code, it leaves the database as a death at that line would."""


class Driver:
    def __init__(self) -> None:
        self.leases = Leases()
        self._offset = timedelta()
        restores.look()

    def advance(self, run_id: UUID) -> bool:
        """What one Celery task does. False if it crashed."""
        return survives(lambda: runner.advance(run_id, self.leases))

    def work(self) -> None:
        """Do all that is due, and leave the clock alone."""
        for _ in turns():
            scheduler.tick()
            ready = claiming.within_limits(deploys.claimable().order_by("created_at"))
            if not ready:
                return
            for each in ready:
                self.advance(each.id)

    def move_clock(self, duration: timedelta) -> None:
        self._offset += duration
        storage.set_clock(f"statement_timestamp() + interval '{self._offset.total_seconds():f} seconds'")


def survives(process: Callable[[], object]) -> bool:
    try:
        process()
    except Crash:
        return False
    return True


def turns() -> Iterator[int]:
    """For a loop that should end by itself."""
    yield from range(_MOST_TURNS)
    raise AssertionError(f"The runs had not come to rest after {_MOST_TURNS:,} turns.")


def pending(run_id: UUID) -> list[Obligation]:
    """In the order in which they were opened."""
    opened = Event.objects.filter(trail=run_id, kind__endswith=".opened").order_by("seq")
    order = list(opened.values_list("ref", flat=True))
    return sorted(Obligation.objects.filter(owner_id=run_id, status="pending"), key=lambda each: order.index(each.id))
