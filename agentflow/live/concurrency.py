"""What the ASGI layers share: working only while the client stays, and taking turns."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

_Receive = Callable[[], Awaitable[Mapping[str, Any]]]


async def while_connected(work: Awaitable[None], receive: _Receive) -> None:
    """Cancels `work` if the client leaves first. Whatever is left of the request's body is thrown away."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(_until_gone(receive))
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if working.done():
            working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _until_gone(receive: _Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass


class Turns:
    """A semaphore for each event loop: one belongs to the first loop that waits on it, and a layer can outlive that."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._by_loop: WeakKeyDictionary[asyncio.AbstractEventLoop, asyncio.Semaphore] = WeakKeyDictionary()

    def take(self) -> asyncio.Semaphore:
        return self._by_loop.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(self._at_once))
