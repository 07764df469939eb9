"""The runs that this process holds. One heartbeat renews them all, but none past its step's timeout."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from uuid import UUID

from django.conf import settings

from agentflow.engine import recovery, statements


class Lease:
    def __init__(self, run_id: UUID, epoch: int) -> None:
        self.run_id, self.epoch = run_id, epoch
        self.stuck_from = math.inf
        """A thread that has timed out is waited for one lease longer, since a call's late answer is evidence."""
        self._limit: tuple[float, timedelta, recovery.Overrun] | None = None
        # Keeps a step that ends just as it times out from handing the timeout to the next one.
        self._mutex = threading.Lock()

    @contextmanager
    def limited_to(self, timeout: timedelta, overrun: recovery.Overrun) -> Iterator[None]:
        self._limit = (time.monotonic() + timeout.total_seconds(), timeout, overrun)
        try:
            yield
        finally:
            with self._mutex:
                self._limit = None

    def enforce_timeout(self) -> None:
        with self._mutex:
            if self._limit and time.monotonic() >= self._limit[0]:
                recovery.time_out(self.run_id, self.epoch, *self._limit[1:])
                self._limit = None
                self.stuck_from = time.monotonic() + settings.AGENTFLOW_LEASE.total_seconds()


class Leases:
    def __init__(self) -> None:
        self._held: set[Lease] = set()
        self.draining = threading.Event()
        """Set when the process is stopping: each run is let go at its next commit."""

    @property
    def stuck(self) -> int:
        """How many threads have lost their run to a timeout, and show no sign of coming back."""
        return sum(lease.stuck_from <= time.monotonic() for lease in self._held.copy())

    @contextmanager
    def holding(self, run_id: UUID, epoch: int) -> Iterator[Lease]:
        lease = Lease(run_id, epoch)
        self._held.add(lease)
        try:
            yield lease
        finally:
            self._held.discard(lease)

    def enforce_timeouts(self) -> None:
        for lease in self._held.copy():
            lease.enforce_timeout()

    def renew(self) -> None:
        if held := [(lease.run_id, lease.epoch) for lease in self._held.copy()]:
            statements.renew(held, settings.AGENTFLOW_LEASE)
