"""Django under ASGI, for views that are all synchronous.

Django's own way starts a thread for each request and goes to it three times, which costs as much as a small view.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import signals
from django.core.exceptions import BadRequest, RequestAborted
from django.core.handlers.asgi import ASGIHandler
from django.db import close_old_connections
from django.http import HttpResponseBase

from agentflow.interfaces.problems import Problem
from agentflow.live.concurrency import Turns, while_connected

_THREADS, _FEW, _WAITS_AFTER_SECONDS = 64, 2, 0.1


class Handler(ASGIHandler):
    def __init__(self) -> None:
        super().__init__()
        threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="view")
        self._on_a_thread = sync_to_async(self._respond, thread_sensitive=False, executor=threads)
        self._turns = Turns(_FEW)

    def load_middleware(self, is_async: bool = False) -> None:
        super().load_middleware(is_async=False)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        with body:
            response = await self._in_turn(scope, body)
            if response.streaming:
                await self._stream(response, receive, send)
            else:
                await self.send_response(response, send)

    async def _in_turn(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        """Views that compute only take the GIL from one another. One that takes long probably waits, and makes way."""
        async with self._turns.take():
            answering = asyncio.ensure_future(self._on_a_thread(scope, body))
            await asyncio.wait([answering], timeout=_WAITS_AFTER_SECONDS)
        return await answering

    def _respond(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        signals.request_started.send(sender=type(self), scope=scope)
        try:
            request, refusal = self.create_request(scope, body)
        except (ValueError, LookupError, BadRequest):
            # Django raises on an unknown charset in a parameter, before any error handler can answer.
            request, refusal = None, Problem(400, "The Content-Type header cannot be read.").response()
        try:
            response = refusal if request is None else self.get_response(request)
            assert response is not None
            if not response.streaming:
                response.close()
            return response
        finally:
            close_old_connections()

    async def _stream(self, response: HttpResponseBase, receive: Any, send: Any) -> None:
        """On a thread of its own, and only for as long as the reader stays."""
        async with ThreadSensitiveContext():
            try:
                await while_connected(self.send_response(response, send), receive)
            finally:
                await sync_to_async(response.close)()
