"""The scheduler's part. Each attempt has a thread, so that a server which hangs holds up few others."""

import threading
from contextlib import AbstractContextManager, closing, suppress

from django.db import connection

from agentflow.engine.worker import routines
from agentflow.interfaces.a2a import pushing
from agentflow.interfaces.callbacks import delivering
from agentflow.interfaces.callbacks.models import Callback
from audit.database import rows
from audit.database.outages import DATABASE_LOST

_LOOK_SECONDS = 0.5
_AT_ONCE = 8


def deliver_all() -> None:
    while callback := delivering.claim():
        delivering.deliver(callback, pushing.news)


def running() -> AbstractContextManager[None]:
    free = threading.Semaphore(_AT_ONCE)
    is_any_open = rows.any_of([delivering.due(), Callback.objects.filter(seen__isnull=False)])

    def drain() -> None:
        try:
            with suppress(*DATABASE_LOST), closing(connection):
                deliver_all()
        finally:
            free.release()

    def hand_out_callbacks() -> None:
        if is_any_open():
            delivering.notice_changes()
            for _ in delivering.due().values("id")[:_AT_ONCE]:
                if free.acquire(blocking=False):
                    threading.Thread(target=drain, name="callback", daemon=True).start()

    return routines.repeating(hand_out_callbacks, _LOOK_SECONDS)
