"""Prepared statements, for the few that are sent at every step. Planning one costs more than running it.

They go to libpq in one call. A cursor gives up the GIL several times for each, and a busy worker waits to get it back.
"""

import itertools
import math
import re
import time
from collections import OrderedDict, defaultdict
from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import errors, pq
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq.abc import PGresult

# A plan that was made while a table was tiny reads all of it, and would be kept until the next ANALYZE.
USES_OF_A_PLAN = 1000
MOST_KEPT = 200
_WELL = (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK)
_FORMATS: dict[type, PyFormat] = defaultdict(
    lambda: PyFormat.TEXT, {bytes: PyFormat.BINARY, memoryview: PyFormat.BINARY}
)
_MOMENT = psycopg.postgres.types["timestamptz"].oid
_LOAD_MOMENT: Any = psycopg.adapters.get_loader(_MOMENT, pq.Format.TEXT)


class Statements:
    """Those of one connection."""

    def __init__(self, connection: psycopg.Connection[Any]) -> None:
        self._line = connection.pgconn
        with connection.cursor() as context:
            # Django's is written in Python, and gives the same for a connection that is in UTC.
            context.adapters.register_loader(_MOMENT, _LOAD_MOMENT)
            self._converter = Transformer(context)
        self._names: OrderedDict[str, bytes] = OrderedDict()
        self._uses = 0
        self.answered_at = -math.inf
        self._keeps_plans = False

    def keep_plans(self) -> None:
        """They all find their rows by key. Left to choose, PostgreSQL goes on planning some of them each time."""
        # In a transaction, a rollback would undo it.
        if not self._keeps_plans and self._line.transaction_status == pq.TransactionStatus.IDLE:
            self.send("SET plan_cache_mode = force_generic_plan")
            self._keeps_plans = True

    def send(self, sql: str) -> None:
        self._checked(self._line.exec_(sql.encode()))

    def fetch(self, sql: str, values: Sequence[Any]) -> list[Any]:
        self._uses += 1
        if not self._uses % USES_OF_A_PLAN:
            self.send("DISCARD PLANS")
        converter, name = self._converter, self._names.get(sql) or self._prepare(sql)
        self._names.move_to_end(sql)
        # As text, a value fits whichever type the server has inferred.
        formats = list(map(_FORMATS.__getitem__, map(type, values)))
        written: Any = converter.dump_sequence(values, formats)
        result = self._checked(self._line.exec_prepared(name, written, converter.formats))
        self.answered_at = time.monotonic()
        converter.set_pgresult(result)
        try:
            return converter.load_rows(0, result.ntuples, tuple)
        finally:
            result.clear()

    def _prepare(self, sql: str) -> bytes:
        if len(self._names) >= MOST_KEPT:
            self.send(f"DEALLOCATE {self._names.popitem(last=False)[1].decode()}")
        numbers, name = itertools.count(1), f"repeated_{self._uses}".encode()
        numbered = re.sub("%([%s])", lambda found: "%" if found[1] == "%" else f"${next(numbers)}", sql)
        self._checked(self._line.prepare(name, numbered.encode()))
        self._names[sql] = name
        return name

    def _checked(self, result: PGresult) -> PGresult:
        if result.status in _WELL:
            return result
        if self._line.status == pq.ConnStatus.BAD:
            raise psycopg.OperationalError(self._line.get_error_message())
        raise errors.error_from_result(result)


def on(connection: Any) -> Statements:
    found: Statements | None = getattr(connection, "statements", None)
    if found is None:
        found = connection.statements = Statements(connection)
    found.keep_plans()
    return found


def answered_at(connection: Any) -> float:
    found: Statements | None = getattr(connection, "statements", None)
    return found.answered_at if found else -math.inf
