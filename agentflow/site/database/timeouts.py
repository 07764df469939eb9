"""PostgreSQL's timeouts, set for each transaction in the same message as its first statement.

Set for a session, they would be lost in a pooler, which gives each transaction another, or be left to its next client.
"""

import re
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Self

from psycopg.pq import TransactionStatus

if TYPE_CHECKING:
    # Django's stubs leave out that its cursor is this one.
    from psycopg import ClientCursor as DjangoCursor
else:
    from django.db.backends.postgresql.base import Cursor as DjangoCursor

_NOT_IN_A_TRANSACTION = re.compile(r"\s*(VACUUM|\w+ (\w+ ){1,2}CONCURRENTLY)\b", re.IGNORECASE)

_for_transactions: list[str] = []
_for_lone_statements: list[str] = []


def limit(**timeouts: timedelta) -> None:
    """For all that this process does from now on."""
    setting = {name: f"SET LOCAL {name} = '{span.total_seconds()}s';" for name, span in timeouts.items()}
    _for_transactions[:] = setting.values()
    # One that commits by itself cannot stand idle, so a worker's plain step is sent just as it is.
    _for_lone_statements[:] = [each for name, each in setting.items() if not name.startswith("idle_")]


def due_on(connection: Any) -> list[str]:
    if connection.pgconn.transaction_status != TransactionStatus.IDLE:
        return []
    return _for_lone_statements if connection.autocommit else _for_transactions


class Cursor(DjangoCursor):
    def execute(self, query: Any, params: Any = None, **options: Any) -> Self:
        due = due_on(self.connection)
        if not due or not isinstance(query, str) or _NOT_IN_A_TRANSACTION.match(query):
            self.begin()
            return super().execute(query, params, **options)
        # Statements that are sent together are one transaction, even without BEGIN.
        super().execute(" ".join([*due, query]), params, **options)
        for _ in due:
            self.nextset()
        return self

    def executemany(self, *arguments: Any, **options: Any) -> None:
        self.begin()
        super().executemany(*arguments, **options)

    def copy(self, *arguments: Any, **options: Any) -> Any:
        self.begin()
        return super().copy(*arguments, **options)

    def begin(self) -> None:
        """Before a statement that can share its message with no other."""
        if not self.connection.autocommit and (due := due_on(self.connection)):
            super().execute(" ".join(due))
