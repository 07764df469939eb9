"""Held requests and event streams that cost no thread and no database connection.

An ordinary view checks access, reads, and marks its response with `hold` or `stream`. This ASGI layer, outside
Django, then does the waiting: it asks the view again after each hint, or turns the response into a stream of hints.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import nullcontext
from typing import Any

from django.http import HttpResponse

from agentflow.live.concurrency import Turns, while_connected
from agentflow.live.hints import ACCESS
from agentflow.live.listening import Listener

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

MAX_HOLD_SECONDS = 300
ASKED_AT = "agentflow.asked_at"
_READ_AT_ONCE = 4
_HOLD, _STREAM = "x-agentflow-hold", "x-agentflow-stream"
_STREAM_PAUSE_SECONDS = 0.3
_READINGS_A_SECOND = 3
_CLOCKS_DIFFER_SECONDS = 1
_STREAM_LIFETIME_SECONDS = 300
# For when the hint that access has changed is lost.
_STREAM_TRUST_SECONDS = 10


def hold(response: HttpResponse, topic: object, seconds: float) -> None:
    """Send this answer to a GET only if no other is to be had within `seconds` of the request's arrival."""
    response[_HOLD] = f"{topic} {min(seconds, MAX_HOLD_SECONDS)}"


def stream(topic: str, drawn_at: int = 0) -> HttpResponse:
    """`drawn_at` is when the page that listens was asked for, in seconds since 1970."""
    return HttpResponse(headers={_STREAM: f"{topic} {drawn_at}"}, content_type="text/event-stream")


class _Audience:
    """The pages that watch one topic. They take turns, or each decision would have every open inbox drawn at once."""

    size = 0
    _last_turn = -math.inf

    def next_turn(self, now: float) -> float:
        # A second's worth may go together. Turns that were given to pages which have left are not waited for.
        turn = max(self._last_turn, now - 1) + 1 / _READINGS_A_SECOND
        self._last_turn = min(turn, now + self.size / _READINGS_A_SECOND)
        return self._last_turn


class Holding:
    def __init__(self, application: Application) -> None:
        self._application = application
        self.listener = Listener()
        self._audiences = defaultdict[str, _Audience](_Audience)
        # One hint can wake them all, and each reading takes a thread and a connection.
        self._turns = Turns(_READ_AT_ONCE)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope.get("method") == "GET":
            await while_connected(self._answer(scope, send), receive)
        else:
            await self._application(scope, receive, send)

    async def _answer(self, scope: Message, send: Send) -> None:
        arrived, may_be_held = time.monotonic(), b"wait=" in scope.get("query_string", b"")
        while True:
            read_at = time.monotonic()
            async with self._turns.take() if may_be_held else nullcontext():
                marks, kept = await self._ask(scope, send)
            if _STREAM in marks:
                await self._stream(marks[_STREAM], read_at, scope, send)
            if _HOLD not in marks:
                return
            topic, seconds = marks[_HOLD].split()
            left = arrived + float(seconds) - time.monotonic()
            if left <= 0 or self.listener.closing:
                for message in kept:
                    await send(message)
                return
            await self.listener.wait(topic, read_at, left)

    async def _ask(self, scope: Message, send: Send) -> tuple[dict[str, str], list[Message]]:
        """Run the view once. A marked response is kept back, and any other is sent as it comes."""
        marks: dict[str, str] = {}
        kept: list[Message] = []
        request: asyncio.Queue[Message] = asyncio.Queue()
        request.put_nowait({"type": "http.request", "body": b""})

        async def intercept(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = message["headers"]
                marks.update({name.decode(): value.decode() for name, value in headers if _is_mark(name)})
                message["headers"] = [(name, value) for name, value in headers if not _is_mark(name)]
            if marks:
                kept.append(message)
            else:
                await send(message)

        try:
            # A view that was cut off half-way would never hand its database connection back.
            await asyncio.shield(self._application({**scope, ASKED_AT: time.time()}, request.get, intercept))
        finally:
            # So it is told instead, or a download would be made to its end for nobody.
            request.put_nowait({"type": "http.disconnect"})
        return marks, kept

    async def _stream(self, mark: str, checked_at: float, scope: Message, send: Send) -> None:
        headers = [
            (b"content-type", b"text/event-stream"),
            (b"cache-control", b"no-store"),
            (b"x-accel-buffering", b"no"),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        topic, _, drawn_at = mark.partition(" ")
        self._audiences[topic].size += 1
        try:
            await self._hint(topic, self._page_read_at(drawn_at), checked_at, scope, send)
        finally:
            self._audiences[topic].size -= 1
            if not self._audiences[topic].size:
                del self._audiences[topic]
        await send({"type": "http.response.body", "body": b""})

    def _page_read_at(self, drawn_at: str) -> float:
        """Unless this process would have heard of anything since, the page is told at once to read again."""
        age = time.time() - float(drawn_at or 0) + _CLOCKS_DIFFER_SECONDS
        read_at = time.monotonic() - age
        return read_at if 0 < age < _STREAM_TRUST_SECONDS and self.listener.has_heard_all(read_at) else -math.inf

    async def _hint(self, topic: str, read_at: float, checked_at: float, scope: Message, send: Send) -> None:
        async def say(message: bytes) -> None:
            await send({"type": "http.response.body", "body": message, "more_body": True})

        listener, end = self.listener, time.monotonic() + _STREAM_LIFETIME_SECONDS
        audience = self._audiences[topic]
        turn: float | None = None
        await say(b"retry: 1000\n\n")
        while (now := time.monotonic()) < end and not listener.closing:
            if listener.access_changed_at > checked_at or now >= checked_at + _STREAM_TRUST_SECONDS:
                checked_at = now
                async with self._turns.take():
                    marks, _ = await self._ask(scope, _discard)
                if _STREAM not in marks:
                    return
                await say(b"event: alive\ndata:\n\n")
            reread_at = read_at + listener.between_readings()
            if turn is None and (listener.has_news(topic, read_at) or now >= reread_at):
                turn = max(read_at + _STREAM_PAUSE_SECONDS, audience.next_turn(now))
            if turn is not None and now >= turn:
                read_at, turn = now, None
                await say(b"data: changed\n\n")
            else:
                left = min(reread_at if turn is None else turn, checked_at + _STREAM_TRUST_SECONDS) - now
                await listener.wait(topic if turn is None else ACCESS, now, left)


async def _discard(message: Message) -> None:
    pass


def _is_mark(header: bytes) -> bool:
    return header.decode("latin-1") in (_HOLD, _STREAM)
