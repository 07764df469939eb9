"""A worker's Celery consumer, and the proof that it hears. A connection can stay open and deliver nothing."""

import logging
import math
import time
import uuid
import warnings
from collections.abc import Callable, Mapping
from typing import Any
from uuid import UUID

from celery import signals
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from kombu.exceptions import ContentDisallowed, DecodeError
from redis import ConnectionError as RedisLost

from agentflow.engine import doorbell
from agentflow.engine.worker import queues
from agentflow.engine.worker.claiming import Offer

logger = logging.getLogger(__name__)

_PING_AFTER_SECONDS = 1.5
_DEAF_AFTER_SECONDS = 5.0
_RECONNECT_SECONDS = 0.5


class Ear:
    def __init__(self) -> None:
        # A ping on the shared queue might reach another worker, and so prove nothing.
        self._queue = doorbell.private_queue(uuid.uuid4().hex)
        self._heard_at = self._pinged_at = self._connected_at = -math.inf
        self._consumer: Any = None

    @property
    def hears(self) -> bool:
        return time.monotonic() - self._heard_at < _DEAF_AFTER_SECONDS

    def listen(
        self, *, on_start: Callable[[], object], on_ring: Callable[[Offer], object], on_stop: Callable[[], object]
    ) -> None:
        """Until SIGTERM or SIGINT. The callbacks run on this thread, and must not block."""
        ear = self

        class Reconnecting(Consumer):
            def start(self) -> None:
                # Celery's signal handlers are in place by now, and Redis need not be.
                ear._consumer = self
                on_start()
                super().start()

            def ensure_connected(self, conn: Any) -> Any:
                """Celery's own backs off for up to 30 seconds."""
                conn.ensure_connection(interval_start=_RECONNECT_SECONDS, interval_step=0, callback=maybe_shutdown)
                ear._connected_at = time.monotonic()
                return conn

        @doorbell.app.task(name=doorbell.ADVANCE, Strategy=staticmethod(self._at_once))
        def advance(headers: Mapping[str, Any], run_id: str) -> None:
            on_ring(Offer(UUID(run_id), str(headers.get("workflow", "")), bool(headers.get("is_urgent"))))

        @doorbell.app.task(name=doorbell.PING, Strategy=staticmethod(self._at_once))
        def ping(headers: Mapping[str, Any]) -> None:
            """Receiving it is all that matters."""

        signals.worker_shutting_down.connect(lambda **_: on_stop(), weak=False)
        signals.setup_logging.connect(lambda **_: None, weak=False)
        # Celery warns of running as root because of pickled messages, and we accept only JSON.
        warnings.filterwarnings("ignore", "You're running the worker with superuser privileges")
        for queue in (self._queue, *map(doorbell.queue_of, queues.served())):
            doorbell.app.amqp.queues.select_add(queue)
        options: dict[str, Any] = dict.fromkeys(
            ("without_gossip", "without_mingle", "without_heartbeat", "quiet"), True
        )
        doorbell.app.Worker(pool_cls="solo", consumer_cls=Reconnecting, **options).start()

    def test_the_line(self) -> None:
        """Ping a consumer that has been left in silence, and have it connect again if that does not reach it."""
        now = time.monotonic()
        if now - max(self._heard_at, self._pinged_at) >= _PING_AFTER_SECONDS:
            self._pinged_at = now
            if doorbell.ping(self._queue) and self._is_connected_in_vain():
                self._consumer.call_soon(self._hang_up)

    def _at_once(self, task: Any, *_: Any, **__: Any) -> Callable[..., None]:
        """How Celery runs a task. Its own way, with results, retries and events, costs as much as a step."""

        def handle(message: Any, *_: Any) -> None:
            self._heard_at = time.monotonic()
            message.ack()
            # Celery would acknowledge one that it cannot decode a second time, which raises and ends the worker.
            try:
                task.run(message.headers, *message.decode()[0])
            except (ContentDisallowed, DecodeError, AttributeError, LookupError, TypeError, ValueError):
                logger.warning("A message in the queue is not one of ours, and is ignored.")

        return handle

    def _is_connected_in_vain(self) -> bool:
        is_connected = self._consumer is not None and self._consumer.connection is not None
        return is_connected and time.monotonic() - max(self._heard_at, self._connected_at) >= _DEAF_AFTER_SECONDS

    def _hang_up(self) -> None:
        """Raised inside Celery's event loop, this takes the same way as a connection that broke."""
        if self._is_connected_in_vain():
            logger.warning("Messages do not reach this worker, so it connects to Redis again.")
            raise RedisLost("Nothing was heard.")
