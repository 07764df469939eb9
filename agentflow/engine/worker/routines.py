"""A worker's upkeep: each duty on a thread of its own, so that one which blocks holds up no other."""

import faulthandler
import logging
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from django.conf import settings
from django.db import connection

from agentflow.engine import presence
from agentflow.engine.worker.leases import Leases
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_SHORTEST_STALL_SECONDS = 5.0


@contextmanager
def repeating(duty: Callable[[], object], seconds: float, *, keeps_connection: bool = False) -> Iterator[None]:
    """Do `duty` now, and then with pauses of `seconds` until the block ends. After an outage the pause is short."""
    stopped = threading.Event()

    def repeat() -> None:
        pause = 0.0
        while not stopped.wait(pause):
            pause, went_well = seconds, False
            try:
                duty()
                went_well = True
            except DATABASE_LOST:
                pause = min(seconds, 2 * _TICK_SECONDS)
            except Exception:
                logger.exception("This process could not %s, and goes on.", duty.__name__)
            finally:
                if not (went_well and keeps_connection):
                    connection.close()
        connection.close()

    thread = threading.Thread(target=repeat, name=duty.__name__, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join(timeout=1)


@contextmanager
def keeping(leases: Leases) -> Iterator[None]:
    """Renew the leases and enforce their timeouts. Enter it on the main thread."""
    interval = min(presence.BEAT_SECONDS, settings.AGENTFLOW_LEASE.total_seconds() / 4)
    with (
        # With a connection of its own, it never queues behind steps that wait for a lock.
        repeating(leases.renew, interval, keeps_connection=True),
        repeating(leases.enforce_timeouts, _TICK_SECONDS),
        _dying_if_stalled(),
    ):
        yield


@contextmanager
def _dying_if_stalled() -> Iterator[None]:
    """Code that never lets go of the interpreter, as a runaway regular expression, stops every thread for good.

    So the kernel ends the process, which shows where it was. The timer counts CPU time: being suspended is no stall.
    """
    limit = max(2 * settings.AGENTFLOW_LEASE.total_seconds(), _SHORTEST_STALL_SECONDS)

    def put_off_the_alarm() -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, limit)

    faulthandler.register(signal.SIGVTALRM, all_threads=False, chain=True)
    try:
        with repeating(put_off_the_alarm, _TICK_SECONDS):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
