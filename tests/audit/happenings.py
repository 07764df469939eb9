"""Events made to order."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

from django.db import connection, transaction

from audit import journals


def happen(times=1):
    name = journals.Name(uuid4(), "Sample")
    return [journals.record(name, "sample.happened") for _ in range(times)]


@contextmanager
def slow_writer(*, commits=True):
    """An event whose transaction stays open until the block ends."""
    written, go_on, events = threading.Event(), threading.Event(), []

    def write():
        try:
            with transaction.atomic():
                events.extend(happen())
                written.set()
                go_on.wait(30)
                transaction.set_rollback(not commits)
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        assert written.wait(30)
        try:
            yield events[0]
        finally:
            go_on.set()
        writing.result()
