"""Sharing the checks of a long history with a second process, which reads the same snapshot of the database."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

import django
from django.db import connection, transaction

logger = logging.getLogger(__name__)

Found = TypeVar("Found")


@contextmanager
def snapshot(name: str | None = None) -> Iterator[None]:
    with transaction.atomic(durable=True):
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            if name:
                cursor.execute("SET TRANSACTION SNAPSHOT %s", [name])
        yield


@contextmanager
def findings(checks: Sequence[Callable[[], Found]], *, in_two_processes: bool) -> Iterator[Iterator[tuple[int, Found]]]:
    """Gives each check's index and finding. The other process begins at once, and this one when it asks for them."""
    if not in_two_processes:
        yield enumerate(check() for check in checks)
        return
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_export_snapshot()")
        (name,) = cursor.fetchone()
    # Not forked, since it would share this one's connections.
    other = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), django.setup)
    # The queue is a thread's, since a pool of processes that breaks stumbles over cancelled work.
    queue = ThreadPoolExecutor(1)

    def hand_over(check: Callable[[], Found]) -> Found:
        return other.submit(_within, name, check).result()

    def take() -> Iterator[tuple[int, Found]]:
        while waiting:
            if len(waiting) > 1 and not waiting[0][1].done() and waiting[-1][1].cancel():
                index = waiting.pop()[0]
                yield index, checks[index]()
            else:
                index, future = waiting.pop(0)
                if is_lost := isinstance(future.exception(), BrokenExecutor):
                    logger.warning("The second process has ended early, so this one makes its check.")
                yield index, checks[index]() if is_lost else future.result()

    try:
        other.submit(_follow_parent)
        waiting = [(index, queue.submit(hand_over, check)) for index, check in enumerate(checks)]
        yield take()
    finally:
        queue.shutdown(cancel_futures=True)
        other.shutdown()


def _follow_parent() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with_parent, daemon=True).start()


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _within(name: str, check: Callable[[], Found]) -> Found:
    with snapshot(name):
        return check()
