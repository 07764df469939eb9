"""The worker process: Celery with many threads, because steps mostly wait, and one heartbeat."""

import logging
import threading
import time
import warnings
from contextlib import suppress
from typing import Any
from uuid import UUID

from celery import signals
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection

from agentflow.engine import doorbell, presence, runner
from agentflow.engine.leases import Leases
from audit import keys

logger = logging.getLogger(__name__)

_TICK_SECONDS = 0.1
_DEAF_AFTER_SECONDS = 4 * presence.BEAT_SECONDS


class Heartbeat:
    """Renews leases, enforces timeouts, and tells the database whether messages really arrive."""

    def __init__(self, leases: Leases, threads: int) -> None:
        self._leases, self._threads = leases, threads
        self._presence = presence.Presence(presence.WORKER)
        self._interval = min(presence.BEAT_SECONDS, settings.AGENTFLOW_LEASE.total_seconds() / 4)
        self._heard_at = -_DEAF_AFTER_SECONDS
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._keep_beating, name="heartbeat", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        self._stopped.set()
        self._thread.join(timeout=2)

    def heard(self, **_: Any) -> None:
        self._heard_at = time.monotonic()

    def _keep_beating(self) -> None:
        due, was_hearing = 0.0, False
        while not self._stopped.wait(_TICK_SECONDS):
            hearing = time.monotonic() - self._heard_at < _DEAF_AFTER_SECONDS and not self._leases.draining.is_set()
            try:
                if time.monotonic() >= due or hearing != was_hearing:
                    self._beat(hearing)
                    due, was_hearing = time.monotonic() + self._interval, hearing
                self._leases.enforce_timeouts()
            except DatabaseError:
                logger.debug("The heartbeat waits for the database.")
            except Exception:
                logger.exception("The heartbeat met an error, and goes on.")
            finally:
                connection.close()
        with suppress(DatabaseError):
            self._presence.leave()

    def _beat(self, hearing: bool) -> None:
        self._leases.renew()
        self._presence.beat(
            workflows=runner.known_workflows(), busy=len(self._leases), threads=self._threads, hearing=hearing
        )
        # Pings are only worth sending by a worker that has been left in silence.
        if time.monotonic() - self._heard_at >= presence.BEAT_SECONDS:
            doorbell.ping()


def serve(threads: int) -> None:
    """Work until SIGTERM, and then let go of each run at its next commit."""
    keys.installation_secret()
    connection.close()
    leases = Leases()
    heartbeat = Heartbeat(leases, threads)

    @doorbell.app.task(name=doorbell.ADVANCE)
    def advance(run_id: str) -> None:
        runner.advance(UUID(run_id), leases)

    @doorbell.app.task(name=doorbell.PING)
    def ping() -> None:
        """Receiving it is all that matters."""

    signals.task_received.connect(heartbeat.heard)
    signals.worker_shutting_down.connect(lambda **_: leases.draining.set(), weak=False)
    signals.setup_logging.connect(lambda **_: None, weak=False)
    # Celery warns of running as root because of pickled messages, and we accept only JSON.
    warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
    heartbeat.start()
    try:
        options: dict[str, Any] = dict.fromkeys(
            ("without_gossip", "without_mingle", "without_heartbeat", "quiet"), True
        )
        doorbell.app.Worker(pool_cls="threads", concurrency=threads, **options).start()
    finally:
        heartbeat.stop()
