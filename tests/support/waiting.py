"""Waiting on a condition, and running things at the same moment."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def until(condition, what="the condition", seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.02)
    return value


def in_background(function):
    """A future of the function's result, from a thread with a connection of its own."""

    def run():
        try:
            return function()
        finally:
            connection.close()

    pool = ThreadPoolExecutor(1)
    future = pool.submit(run)
    pool.shutdown(wait=False)
    return future


def together(*functions):
    """Release the functions from one barrier. Gives each one's result, or its exception."""
    barrier = threading.Barrier(len(functions))
    futures = [in_background(lambda function=function: (barrier.wait(30), function())[1]) for function in functions]
    return [future.exception(60) or future.result() for future in futures]


def until_blocked(count=1):
    """Until that many transactions wait for a lock."""

    def blocked():
        with connection.cursor() as cursor:
            cursor.execute("SELECT count(DISTINCT pid) FROM pg_locks WHERE NOT granted")
            return cursor.fetchone()[0] >= count

    until(blocked, f"{count} blocked transactions")
