"""Being the only one at a long task, such as migrating, which commits many times on other connections.

The lock is a transaction's, on a connection of its own. A session's would stay behind in a pooler, for the next client.
"""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import psycopg
from django.db import connection

_PAUSE_SECONDS = 0.2
_WITH_TRANSACTION_TIMEOUT = 17_00_00


@contextmanager
def turn(task: str, *, wait: bool) -> Iterator[bool]:
    """Says whether it is ours. It ends with the block, or with the process."""
    with connection.wrap_database_errors:
        own = psycopg.connect(**connection.get_connection_params())
    with closing(own):
        with connection.wrap_database_errors:
            # Not blocking: a statement that waits holds a snapshot, for which CREATE INDEX CONCURRENTLY would wait.
            while not (is_ours := _take(own, task)) and wait:
                own.rollback()
                time.sleep(_PAUSE_SECONDS)
        try:
            yield is_ours
        finally:
            # Hanging up would free it too, but only a moment later.
            with suppress(psycopg.Error):
                own.rollback()


def _take(own: psycopg.Connection, task: str) -> bool:
    # Hosted servers end transactions that stand idle or take long, as this one will.
    own.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = 0")
    if own.info.server_version >= _WITH_TRANSACTION_TIMEOUT:
        own.execute("SET LOCAL transaction_timeout = 0")
    return own.execute("SELECT pg_try_advisory_xact_lock(hashtext(%s))", [task]).fetchone() == (True,)
