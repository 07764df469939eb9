"""Running an author's code: with no lock, no transaction and no connection, and for no longer than its timeout."""

import asyncio
import inspect
import threading
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from django.db import connection

from agentflow.engine import recovery
from agentflow.engine.worker.leases import Lease
from agentflow.engine.worker.lending import RunScope
from agentflow.workflow import redacting, scope
from agentflow.workflow.errors import DefinitionError, InvalidInput, NotDone
from agentflow.workflow.retry import Retry
from audit import codec

T = TypeVar("T")

# `sys.exit()` in a step must fail that step, not take a thread of the worker.
AUTHORS_ERRORS = (Exception, SystemExit, asyncio.CancelledError)
_LONGEST_MESSAGE = 2000
_thread = threading.local()


def run(work: Callable[[], T], lease: Lease, lent: RunScope, timeout: timedelta, retry: Retry) -> T:
    connection.close()
    token = scope.current.set(lent)
    try:
        with lease.limited_to(timeout, partial(recovery.overrun_work, retry)):
            return work()
    finally:
        scope.current.reset(token)


def finish(returned: Any, timeout: timedelta) -> Any:
    """The value of a `def`, or of an `async def` on this thread's own event loop, which clients can stay bound to."""
    if not inspect.isawaitable(returned):
        return returned
    if not hasattr(_thread, "loop"):
        _thread.loop = asyncio.Runner()
    return _thread.loop.run(_within(returned, timeout), context=copy_context())


async def _within(work: Awaitable[Any], timeout: timedelta) -> Any:
    async with asyncio.timeout(timeout.total_seconds()):
        return await work


def describe(error: BaseException) -> str:
    text = redacting.from_error(str(error))[:_LONGEST_MESSAGE]
    if text and isinstance(error, NotDone | DefinitionError | InvalidInput | codec.Unstorable):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
