"""A worker's threads, and the two ways in which runs reach them: a message, or a look in the database."""

import logging
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from django.db import connection

from agentflow.engine.versions import deploys
from agentflow.engine.worker import claiming, runner
from agentflow.engine.worker.backlog import Backlog
from agentflow.engine.worker.claiming import Offer
from agentflow.engine.worker.isolation import SUSPECT_AFTER, Isolation
from agentflow.engine.worker.leases import Leases
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

_OVERLOOKED_AFTER = timedelta(seconds=1)
_LOOK_SECONDS = 1.0
_DRAIN_LOOK_SECONDS = 0.02
_THREADS_TO_A_SPARE = 8
# Threads that compute only take the GIL from one another. So few runs begin at once, and more as those prove to wait.
_FEW = 4
_WAITS_AFTER_SECONDS = 0.1


class Crew:
    def __init__(self, leases: Leases, threads: int) -> None:
        self.threads = threads
        self.busy = 0
        self._leases = leases
        self._isolation = Isolation(leases.draining)
        # Further threads, so that a decision need not wait for the end of some long call in a batch.
        self._most = threads + threads // _THREADS_TO_A_SPARE
        self._pool = ThreadPoolExecutor(self._most, thread_name_prefix="run")
        self._backlog = Backlog()
        self._mutex = threading.Lock()
        self._found: set[UUID] = set()
        self._look_at = 0.0
        self._began: deque[float] = deque()
        """When each of the runs under way began that is too young to count as waiting."""

    def offer(self, offer: Offer) -> None:
        """Have a thread look at the run, when its turn comes."""
        with self._mutex:
            self._backlog.add(offer)
            self._hand_out()

    def look_for_work(self) -> None:
        """Give idle threads the runs whose message was lost, or went to a worker that is busy or cannot run them."""
        with self._mutex:
            self._hand_out()
        idle = self._most - self.busy
        if idle <= 0 or time.monotonic() < self._look_at or self._leases.draining.is_set():
            return
        waiting = deploys.claimable()
        if self.busy >= self.threads or len(self._backlog) >= self.threads:
            waiting = waiting.filter(is_urgent=True)
        else:
            idle = self.threads - self.busy
        if not self._isolation.has_room:
            waiting = waiting.filter(lost_workers__lt=SUSPECT_AFTER)
        offers = claiming.overlooked(waiting, idle, after=_OVERLOOKED_AFTER)
        for offer in offers:
            self.offer(offer)
        # A backlog is worked off without pauses, unless the same runs come up again because they cannot be claimed.
        found = {offer.run_id for offer in offers}
        has_more = len(found) == idle and self._found.isdisjoint(found)
        self._found, self._look_at = found, time.monotonic() + (0 if has_more else _LOOK_SECONDS)

    def drain(self) -> None:
        """Wait for the work under way. What is only offered is still ready in the database, for other workers."""
        with self._mutex:
            self._leases.draining.set()
        self._pool.shutdown(wait=False)
        while self.busy > self._leases.stuck:
            time.sleep(_DRAIN_LOOK_SECONDS)

    def _hand_out(self) -> None:
        now, young = time.monotonic(), self._began
        while young and young[0] < now - _WAITS_AFTER_SECONDS:
            young.popleft()
        while self.busy < self._most and not self._leases.draining.is_set():
            is_full = self.busy >= self.threads or len(young) >= _FEW + self.busy - len(young)
            if (offer := self._backlog.take(only_urgent=is_full)) is None:
                return
            self._pool.submit(self._take, offer, now)
            self.busy += 1
            young.append(now)

    def _take(self, offer: Offer, began: float) -> None:
        try:
            # A run that is left ready will be found again.
            with suppress(*DATABASE_LOST):
                self._advance(offer)
        except BaseException:
            logger.exception("The worker could not advance run %s.", offer.run_id)
        finally:
            connection.close()
            with self._mutex:
                self.busy -= 1
                with suppress(ValueError):
                    self._began.remove(began)
                self._hand_out()

    def _advance(self, offer: Offer) -> None:
        try:
            was_claimed = runner.advance(offer.run_id, self._leases, unless_lost=SUSPECT_AFTER)
        except claiming.Suspect as suspect:
            self._isolation.advance(offer.run_id, suspect.epoch)
            return
        if was_claimed and offer.workflow in claiming.met:
            for following in claiming.next_of(offer.workflow, deploys.claimable()):
                self.offer(following)
