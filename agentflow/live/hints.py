"""Telling waiting pages and requests to read the database again. A hint holds no data, and may be lost."""

import atexit
import logging
import threading
import time

import redis
from django.conf import settings
from redis.backoff import NoBackoff
from redis.retry import Retry

from audit.models import Event

logger = logging.getLogger(__name__)

CHANNEL = "agentflow.hints"
EVERYTHING, OBLIGATIONS = "everything", "obligations"
"""The topics of lists. The topic of one run or obligation is the id of its trail."""
ACCESS = "access"
"""Someone may have lost the right to wait, so every held request and stream is checked again."""

_ENDING_ACCESS = (
    "account.switched_off",
    "account.signed_out",
    "account.password_changed",
    "account.deleted",
    "token.revoked",
    "role.taken",
    "group.left",
)
_ABOUT_OBLIGATIONS = ("obligation.", "decision.", "doubt.", "question.", "undo_failed.", "repeat.")
_GATHER_SECONDS = 0.025


class _Publisher:
    """Publishes from a thread of its own, so that no commit waits for Redis and a burst becomes one message."""

    def __init__(self) -> None:
        self._topics: set[str] = set()
        self._mutex = threading.Lock()
        self._due = threading.Event()
        self._redis: redis.Redis | None = None

    def hint(self, topics: set[str]) -> None:
        with self._mutex:
            self._topics |= topics
            if self._redis is None:
                self._redis = redis.Redis.from_url(
                    settings.REDIS_URL, socket_timeout=0.1, socket_connect_timeout=0.1, retry=Retry(NoBackoff(), 1)
                )
                threading.Thread(target=self._keep_publishing, name="hints", daemon=True).start()
                atexit.register(self._publish)
        if not self._due.is_set():
            self._due.set()

    def _keep_publishing(self) -> None:
        while self._due.wait():
            self._due.clear()
            self._publish()
            time.sleep(_GATHER_SECONDS)

    def _publish(self) -> None:
        with self._mutex:
            topics, self._topics = self._topics, set()
        try:
            if topics and self._redis is not None:
                self._redis.publish(CHANNEL, " ".join(topics))
        except redis.RedisError as error:
            logger.debug("Redis took no hint (%s); those who wait will read again unprompted.", type(error).__name__)


_publisher = _Publisher()
hint = _publisher.hint


def on_committed(_subjects: object, events: list[Event]) -> None:
    if events:
        topics = {EVERYTHING, str(events[0].trail)}
        for event in events:
            if event.kind.startswith(_ABOUT_OBLIGATIONS):
                topics.add(OBLIGATIONS)
            elif event.kind in _ENDING_ACCESS:
                topics.add(ACCESS)
        hint(topics)
