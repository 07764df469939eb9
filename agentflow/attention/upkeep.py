"""The scheduler's part, and what other processes do in its place while no scheduler is alive to report that."""

import atexit
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from agentflow.attention import alerts, approved, failures
from agentflow.engine import presence
from agentflow.engine.worker import routines
from approvals.notifications.courier import Courier

_BATCH = 500
_TURN_SECONDS = 2.0
_PAUSE_SECONDS = alerts.BETWEEN_ROUNDS.total_seconds()


def read_what_is_encrypted() -> None:
    """In turns, so that a long backlog leaves the database to other work."""
    for read in (approved.read, failures.read):
        stop_at = time.monotonic() + _TURN_SECONDS
        while read(_BATCH) and time.monotonic() < stop_at:
            pass


@contextmanager
def running() -> Iterator[None]:
    with routines.repeating(read_what_is_encrypted, _PAUSE_SECONDS), routines.repeating(alerts.watch, _PAUSE_SECONDS):
        yield


class StandIn:
    def __init__(self) -> None:
        self.stop = threading.Event()
        self.courier = Courier(self.stop)

    def raise_alerts(self) -> None:
        if not presence.live(presence.SCHEDULER).exists():
            alerts.watch()
            self.courier.hand_out_alerts()


def stand_by() -> None:
    """Until the process exits. While a scheduler is alive, it costs one small statement a round."""
    stand_in, stack = StandIn(), ExitStack()
    stack.enter_context(routines.repeating(stand_in.raise_alerts, _PAUSE_SECONDS))
    stack.callback(stand_in.stop.set)
    atexit.register(stack.close)
