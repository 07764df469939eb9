"""Held requests and event streams that cost no thread and no database connection.

An ordinary view checks access, reads, and marks its response with `hold` or `stream`. This ASGI layer, outside
Django, then does the waiting: it asks the view again after each hint, or turns the response into a stream of hints.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import nullcontext
from typing import Any
from weakref import WeakKeyDictionary

from django.http import HttpResponse

from agentflow.live.listening import Listener

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Message, Receive, Send], Awaitable[None]]

MAX_HOLD_SECONDS = 300
_READ_AT_ONCE = 4
_HOLD, _STREAM = "x-agentflow-hold", "x-agentflow-stream"
_STREAM_PAUSE_SECONDS = 0.3
_STREAM_LIFETIME_SECONDS = 300
# For when the hint that access has changed is lost.
_STREAM_TRUST_SECONDS = 10


def hold(response: HttpResponse, topic: object, seconds: float) -> None:
    """Send this answer to a GET only if no other is to be had within `seconds` of the request's arrival."""
    response[_HOLD] = f"{topic} {min(seconds, MAX_HOLD_SECONDS)}"


def stream(topic: str) -> HttpResponse:
    return HttpResponse(headers={_STREAM: topic}, content_type="text/event-stream")


class Holding:
    def __init__(self, application: Application) -> None:
        self._application = application
        self.listener = Listener()
        self._turns: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET":
            await self._application(scope, receive, send)
            return
        answering = asyncio.ensure_future(self._answer(scope, send))
        leaving = asyncio.ensure_future(_until_gone(receive))
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()

    async def _answer(self, scope: Message, send: Send) -> None:
        arrived, may_be_held = time.monotonic(), b"wait=" in scope.get("query_string", b"")
        while True:
            read_at = time.monotonic()
            # Shielded: a view that was cut off half-way would never hand its database connection back.
            async with self._turn() if may_be_held else nullcontext():
                marks, kept = await asyncio.shield(self._ask(scope, send))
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

    def _turn(self) -> asyncio.Semaphore:
        """One hint can wake them all, and each reading takes a thread and a connection."""
        return self._turns.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_READ_AT_ONCE))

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

        await self._application(dict(scope), request.get, intercept)
        return marks, kept

    async def _stream(self, topic: str, checked_at: float, scope: Message, send: Send) -> None:
        headers = [
            (b"content-type", b"text/event-stream"),
            (b"cache-control", b"no-store"),
            (b"x-accel-buffering", b"no"),
        ]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        end = time.monotonic() + _STREAM_LIFETIME_SECONDS
        # The first hint covers what was committed between the page's read and this connection.
        while (sent_at := time.monotonic()) < end and not self.listener.closing:
            if self.listener.access_changed_at > checked_at or sent_at - checked_at >= _STREAM_TRUST_SECONDS:
                checked_at = sent_at
                marks, _ = await asyncio.shield(self._ask(scope, _discard))
                if _STREAM not in marks:
                    break
            await send({"type": "http.response.body", "body": b"retry: 1000\ndata: changed\n\n", "more_body": True})
            await self.listener.wait(topic, sent_at)
            await asyncio.sleep(max(0.0, sent_at + _STREAM_PAUSE_SECONDS - time.monotonic()))
        await send({"type": "http.response.body", "body": b""})


async def _discard(message: Message) -> None:
    pass


def _is_mark(header: bytes) -> bool:
    return header.decode("latin-1") in (_HOLD, _STREAM)


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
