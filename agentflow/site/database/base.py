"""Django's PostgreSQL backend, made to outlast a server that restarts, goes silent or turns read-only."""

import select
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any, ClassVar

from django.conf import settings
from django.db import OperationalError
from django.db.backends.postgresql import base
from django.db.backends.utils import CursorWrapper
from django.db.utils import DatabaseErrorWrapper
from django.utils.asyncio import async_unsafe
from django.utils.functional import cached_property
from psycopg import errors
from psycopg.pq import TransactionStatus

from agentflow.site.database import preparing, timeouts
from agentflow.site.database.spare import Spare
from audit.database.outages import TooLarge
from audit.encryption import holders

_JUST_NOW_SECONDS = 0.003
# By name, since a server that must be vacuumed first gives the same code, and its messages may be in any language.
_SIZING_INDEX_ROWS = ("_bt_check_third_page", "index_form_tuple", "index_form_tuple_context", "GinFormTuple")
# Otherwise a query to a host that has vanished waits for a quarter of an hour or more.
_KEEPALIVE = {"keepalives_idle": 10, "keepalives_interval": 5, "keepalives_count": 4, "tcp_user_timeout": 30_000}


class _Outages(DatabaseErrorWrapper):
    """Makes an `OperationalError` of what waiting mends, and of nothing else."""

    wrapper: base.DatabaseWrapper

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            return
        if isinstance(error, errors.ProgramLimitExceeded) and error.diag.source_function in _SIZING_INDEX_ROWS:
            raise TooLarge from error
        # Hosted databases turn read-only when their disk is full, and so does a primary that has been replaced.
        if isinstance(error, errors.ReadOnlySqlTransaction | errors.IdleInTransactionSessionTimeout):
            if self.wrapper.connection is not None:
                self.wrapper.connection.close()
            raise OperationalError(*error.args) from error
        super().__exit__(kind, error, traceback)


class DatabaseWrapper(base.DatabaseWrapper):
    _spares: ClassVar[dict[str, Spare]] = {}
    """One for each of Django's pools."""

    @cached_property
    def wrap_database_errors(self) -> DatabaseErrorWrapper:
        return _Outages(self)

    @async_unsafe
    def ensure_connection(self) -> None:
        """A worker does this at every step. After a clean close, all that Django would work out again still holds."""
        if self.connection is not None:
            return
        if self.autocommit and not (self.in_atomic_block or self.errors_occurred) and self.alias in self._spares:
            with self.wrap_database_errors:
                self.connection = self.get_new_connection({})
                if not self.connection.autocommit:
                    self.connection.autocommit = True
        else:
            super().ensure_connection()

    def close(self) -> None:
        """Hot paths do this whether or not they hold a connection."""
        if self.connection is not None or self.in_atomic_block:
            super().close()

    def _close(self) -> None:
        if (spare := getattr(self.connection, "spare", None)) is None:
            super()._close()  # type: ignore[misc]
            return
        with self.wrap_database_errors:
            spare.hand_back(self.connection)
            self.connection = None

    def close_pool(self) -> None:
        super().close_pool()
        if spare := self._spares.pop(self.alias, None):
            spare.give_up()

    def get_connection_params(self) -> dict[str, Any]:
        params: dict[str, Any] = _KEEPALIVE | super().get_connection_params()
        name = holders.announcement(settings.AUDIT_MASTER_KEYS, params.get("application_name", ""))
        return params | {"application_name": name, "cursor_factory": timeouts.Cursor}

    def get_new_connection(self, conn_params: dict[str, Any]) -> Any:
        """Skips pooled connections that the server has closed, without the round trip of Django's health check."""
        if (spare := self._spares.get(self.alias)) is None:
            if not self.pool:
                return super().get_new_connection(conn_params)
            spare = self._spares.setdefault(self.alias, Spare(self.pool))
        while True:
            connection = spare.borrow()
            connection.spare = spare
            if time.monotonic() < preparing.answered_at(connection) + _JUST_NOW_SECONDS:
                return connection
            # An idle connection has nothing to read, unless it is the server's goodbye.
            waiting = select.poll()
            waiting.register(connection.fileno(), select.POLLIN)
            if not waiting.poll(0):
                return connection
            connection.close()
            spare.hand_back(connection)

    def fetch_prepared(self, sql: str, values: Sequence[Any]) -> list[Any] | None:
        """For `audit.database.repeating`. None if it must go by a cursor: a pooler may not carry a statement over."""
        if self.connection is not None and self.connection.closed and self.autocommit and not self.in_atomic_block:
            # Its loss has been raised to the caller. A script has no request's end at which Django would drop it.
            self.close()
        if holders.is_pooled() or self.queries_logged or self.execute_wrappers:
            return None
        self.validate_no_broken_transaction()
        if self.connection is None:
            self.ensure_connection()
        with self.wrap_database_errors:
            statements, due = preparing.on(self.connection), timeouts.due_on(self.connection)
            if self.connection.autocommit:
                return None if due else statements.fetch(sql, values)
            if self.connection.pgconn.transaction_status == TransactionStatus.IDLE:
                statements.send(" ".join(["BEGIN;", *due]))
            return statements.fetch(sql, values)

    def chunked_cursor(self) -> CursorWrapper:
        """A cursor of the server's would have to outlive its transaction, which none does in a pooler."""
        if not self.in_atomic_block:
            return self.cursor()
        with self.cursor() as cursor, self.wrap_database_errors:
            cursor.begin()
        return super().chunked_cursor()
