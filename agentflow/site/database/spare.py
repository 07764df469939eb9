"""The connection that was handed back last, kept in front of the pool for whoever asks next.

A worker hands its connection back before every step and borrows one after it. The pool's bookkeeping costs a tenth of
a step, and it lends in turn, so that each step would also meet a server process whose caches are cold.
"""

import threading
import time
from typing import Any

from psycopg.pq import TransactionStatus

# The pool must still see each connection now and then, to retire it when it is old.
LONGEST_AWAY_SECONDS = 1.0


class Spare:
    def __init__(self, pool: Any) -> None:
        self.pool = pool
        self._kept: Any = None
        self._askers = 0
        self._mutex = threading.Lock()

    def borrow(self) -> Any:
        with self._mutex:
            connection, self._kept = self._kept, None
            if connection is not None:
                return connection
            self._askers += 1
        try:
            self.pool.open()
            connection = self.pool.getconn()
        finally:
            with self._mutex:
                self._askers -= 1
        connection.due_back_at = time.monotonic() + LONGEST_AWAY_SECONDS
        return connection

    def hand_back(self, connection: Any) -> None:
        """To the pool if anyone waits there, or if it needs what the pool does: a rollback, or a replacement."""
        if connection.pgconn.transaction_status == TransactionStatus.IDLE and time.monotonic() < connection.due_back_at:
            with self._mutex:
                if self._kept is None and not (self._askers or self.pool.closed):
                    self._kept = connection
                    return
        self.pool.putconn(connection)

    def give_up(self) -> None:
        """Once the pool is closed."""
        with self._mutex:
            connection, self._kept = self._kept, None
        if connection is not None:
            connection.close()
