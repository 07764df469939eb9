"""The web process's one subscription to hints, shared by everything that waits."""

import asyncio
import logging
import math
import time
from collections import OrderedDict, defaultdict
from contextlib import suppress

from django.conf import settings
from redis import RedisError
from redis.asyncio import Redis

from agentflow.live.hints import ACCESS, CHANNEL

logger = logging.getLogger(__name__)

_REMEMBERED_TOPICS = 10_000
_RECONNECT_SECONDS = 0.5
_PING_SECONDS = 10
_CROWD = 100
_REREAD_SECONDS, _DEAF_REREAD_SECONDS = 10, 2


class Listener:
    def __init__(self) -> None:
        self.closing = False
        self.access_changed_at = 0.0
        self._waiting: defaultdict[str, set[asyncio.Event]] = defaultdict(set)
        self._hinted_at: OrderedDict[str, float] = OrderedDict()
        self._crowd = 0
        self._hears = False
        self._subscribed_at = 0.0
        self._task: asyncio.Task[None] | None = None

    async def wait(self, topic: str, since: float, seconds: float = math.inf) -> None:
        """Until a hint about the topic that is later than `since`, so one that came during a read is not missed.

        Hints can be lost, so it also ends now and then without one.
        """
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._listen())
        if self.closing or self.has_news(topic, since):
            return
        hinted = asyncio.Event()
        self._waiting[topic].add(hinted)
        self._crowd += 1
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(hinted.wait(), min(seconds, self.between_readings()))
        finally:
            self._crowd -= 1
            self._waiting[topic].discard(hinted)
            if not self._waiting[topic]:
                del self._waiting[topic]

    def has_news(self, topic: str, since: float) -> bool:
        return max(self._hinted_at.get(topic, 0.0), self._subscribed_at, self.access_changed_at) > since

    def has_heard_all(self, since: float) -> bool:
        return self._hears and self._subscribed_at < since

    def between_readings(self) -> float:
        """Longer in a crowd, or reading again would be all that the process does."""
        usual = _REREAD_SECONDS if self._hears else _DEAF_REREAD_SECONDS
        return usual * max(1, self._crowd / _CROWD)

    def close(self) -> None:
        """The process is stopping, so everything that waits should answer now."""
        self.closing = True
        self._wake_all()

    async def _listen(self) -> None:
        while True:
            try:
                client = Redis.from_url(settings.REDIS_URL, health_check_interval=_PING_SECONDS)
                async with client, client.pubsub() as subscription:
                    await subscription.subscribe(CHANNEL)
                    while True:
                        if message := await subscription.get_message(timeout=_PING_SECONDS):
                            self._receive(message["type"], message["data"])
            except (RedisError, OSError) as error:
                if self._hears:
                    self._hears = False
                    self._wake_all()
                logger.debug("No hints for now (%s).", type(error).__name__)
                await asyncio.sleep(_RECONNECT_SECONDS)

    def _receive(self, kind: str, data: bytes) -> None:
        if kind == "subscribe":
            # Anything may have happened while nobody listened.
            self._hears, self._subscribed_at = True, time.monotonic()
            self._wake_all()
        elif kind == "message":
            for topic in data.decode(errors="replace").split():
                if topic == ACCESS:
                    self.access_changed_at = time.monotonic()
                    self._wake_all()
                self._hinted_at[topic] = time.monotonic()
                self._hinted_at.move_to_end(topic)
                for hinted in self._waiting.get(topic, ()):
                    hinted.set()
            while len(self._hinted_at) > _REMEMBERED_TOPICS:
                self._hinted_at.popitem(last=False)

    def _wake_all(self) -> None:
        for waiting in self._waiting.values():
            for hinted in waiting:
                hinted.set()
