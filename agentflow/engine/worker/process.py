"""The worker process: a consumer of messages, many threads because steps mostly wait, and their upkeep."""

import logging
import math
import os
import signal
import time
from contextlib import ExitStack, suppress

from django.db import connection

from agentflow.engine import presence
from agentflow.engine.obstacles import restores
from agentflow.engine.versions import deploys
from agentflow.engine.versions.reviving import Reviver
from agentflow.engine.worker import queues
from agentflow.engine.worker.crew import Crew
from agentflow.engine.worker.hearing import Ear
from agentflow.engine.worker.leases import Leases
from agentflow.engine.worker.routines import keeping, repeating
from audit.database.outages import DATABASE_LOST
from audit.encryption import keys

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_REVIVE_SECONDS = 3.0


class Worker:
    def __init__(self, threads: int) -> None:
        self._leases = Leases()
        self._crew = Crew(self._leases, threads)
        self._ear = Ear()
        self._presence = presence.Presence(presence.WORKER)
        self._reported = -math.inf, False
        self._has_given_up = False

    def serve(self) -> int:
        """Work until SIGTERM, and then let go of each run at its next commit. Gives the exit status."""
        queues.served()
        keys.installation_secret()
        connection.close()
        with ExitStack() as upkeep:
            upkeep.callback(self._leave)

            def start() -> None:
                upkeep.enter_context(keeping(self._leases))
                upkeep.enter_context(repeating(self._report, _TICK_SECONDS))
                upkeep.callback(self._crew.drain)
                upkeep.enter_context(repeating(self._ear.test_the_line, _TICK_SECONDS))
                upkeep.enter_context(repeating(self._crew.look_for_work, _TICK_SECONDS))
                upkeep.enter_context(repeating(restores.keep_watch, restores.WATCH_SECONDS))
                upkeep.enter_context(repeating(Reviver().look, _REVIVE_SECONDS))
                upkeep.enter_context(repeating(self._give_up_if_stuck, _TICK_SECONDS))

            self._ear.listen(on_start=start, on_ring=self._crew.offer, on_stop=self._leases.draining.set)
        return int(self._has_given_up)

    def _give_up_if_stuck(self) -> None:
        """A thread cannot be stopped, so only a new process gets them back."""
        if 2 * self._leases.stuck > self._crew.threads and not self._has_given_up:
            logger.error("Most of this worker's threads are stuck past their timeouts, so it stops: start it again.")
            self._has_given_up = True
            os.kill(os.getpid(), signal.SIGTERM)

    def _report(self) -> None:
        hearing = self._ear.hears and not self._leases.draining.is_set()
        reported_at, was_hearing = self._reported
        if hearing != was_hearing or time.monotonic() >= reported_at + presence.BEAT_SECONDS:
            self._presence.beat(busy=self._crew.busy, threads=self._crew.threads, hearing=hearing, **deploys.loaded())
            self._reported = time.monotonic(), hearing

    def _leave(self) -> None:
        with suppress(*DATABASE_LOST):
            self._presence.leave()
        connection.close()
