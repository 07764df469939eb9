"""Who may be about to commit rows that cannot be seen yet."""

from django.db import connection

_WRITERS = """
SELECT virtualtransaction FROM pg_locks
WHERE relation = %s::regclass AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


def writers_of(table: str) -> list[str]:
    """Other transactions that have begun to write to it. Each keeps its lock until its commit is visible."""
    with connection.cursor() as cursor:
        cursor.execute(_WRITERS, [table])
        return [name for (name,) in cursor.fetchall()]
