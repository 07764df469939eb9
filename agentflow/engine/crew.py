"""A worker's threads, and the two ways in which runs reach them: a message, or a look in the database."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import connection
from django.db.models.functions import Coalesce

from agentflow.engine import deploys, runner
from agentflow.engine.isolation import SUSPECT_AFTER, Isolation
from agentflow.engine.leases import Leases
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from audit.clock import Now
from audit.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

_OVERLOOKED_AFTER = timedelta(seconds=1)
_LOOK_SECONDS = 1.0
_DRAIN_LOOK_SECONDS = 0.02


class Crew:
    def __init__(self, leases: Leases, threads: int) -> None:
        self.threads = threads
        self.busy = 0
        self._leases = leases
        self._isolation = Isolation(leases.draining)
        self._pool = ThreadPoolExecutor(threads, thread_name_prefix="run")
        self._queued: set[UUID] = set()
        self._mutex = threading.Lock()
        self._found: set[UUID] = set()
        self._look_at = 0.0

    def offer(self, run_id: UUID) -> None:
        """Have the next free thread look at the run. However often it is rung for meanwhile, it queues once."""
        with self._mutex:
            if run_id not in self._queued and not self._leases.draining.is_set():
                self._queued.add(run_id)
                self._pool.submit(self._advance, run_id)

    def look_for_work(self) -> None:
        """Give idle threads the runs whose message was lost, or went to a worker that is busy or cannot run them."""
        idle = self.threads - self.busy - len(self._queued)
        if idle <= 0 or time.monotonic() < self._look_at or self._leases.draining.is_set():
            return
        waiting = deploys.claimable().alias(since=Coalesce("not_before", "updated_at"))
        waiting = waiting.filter(since__lte=Now() - _OVERLOOKED_AFTER).order_by("ring_at")
        if not self._isolation.has_room:
            waiting = waiting.filter(lost_workers__lt=SUSPECT_AFTER)
        found = list(waiting.values_list("id", flat=True)[:idle])
        for run_id in found:
            self.offer(run_id)
        # A backlog is worked off without pauses, unless the same runs come up again because they cannot be claimed.
        has_more = len(found) == idle and self._found.isdisjoint(found)
        self._found, self._look_at = set(found), time.monotonic() + (0 if has_more else _LOOK_SECONDS)

    def drain(self) -> None:
        """Wait for the work under way. What is only queued is still ready in the database, for other workers."""
        with self._mutex:
            self._leases.draining.set()
        self._pool.shutdown(wait=False, cancel_futures=True)
        while self.busy > self._leases.stuck:
            time.sleep(_DRAIN_LOOK_SECONDS)

    def _advance(self, run_id: UUID) -> None:
        with self._mutex:
            self._queued.discard(run_id)
            self.busy += 1
        try:
            # A run that is left ready will be found again.
            with suppress(*DATABASE_LOST):
                if not runner.advance(run_id, self._leases, unless_lost=SUSPECT_AFTER):
                    suspect = Run.objects.filter(id=run_id, status=Status.READY, lost_workers__gte=SUSPECT_AFTER)
                    for epoch in suspect.values_list("epoch", flat=True):
                        self._isolation.advance(run_id, epoch)
        except BaseException:
            logger.exception("The worker could not advance run %s.", run_id)
        finally:
            connection.close()
            with self._mutex:
                self.busy -= 1
