"""What a database holds, by PostgreSQL's own catalog, so that it can be asked of any release's."""

from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.db import connection

from agentflow.cli import terminal
from agentflow.cli.commands.backups.archive import Table

MIGRATIONS = "django_migrations"
_COUNTED = {
    "engine_run": "run",
    "approvals_obligation": "request",
    "accounts_account": "account",
    "audit_event": "event",
}
# What COPY writes and reads must not depend on the server's defaults, and no limit meant for requests may end it.
_SETTINGS = {
    "DateStyle": "ISO, YMD",
    "IntervalStyle": "postgres",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "row_security": "off",
    "statement_timeout": "0",
    "transaction_timeout": "0",
    "idle_in_transaction_session_timeout": "0",
    "lock_timeout": "30s",
}
_RELATIONS = """
SELECT relname, relkind FROM pg_class
WHERE relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
    AND relkind IN ('r', 'p', 'v', 'm', 'S')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = pg_class.tableoid AND objid = pg_class.oid AND deptype = 'e')
ORDER BY relname
"""
_FUNCTIONS = """
SELECT proname, oid::regprocedure::text FROM pg_proc
WHERE pronamespace = (SELECT oid FROM pg_namespace WHERE nspname = current_schema())
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = pg_proc.tableoid AND objid = pg_proc.oid AND deptype = 'e')
"""
_COLUMNS = """
SELECT relname, array_agg(attname::text ORDER BY attnum) FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
WHERE attrelid = ANY(%s::regclass[]) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
GROUP BY relname ORDER BY relname
"""
_SEQUENCES = """
SELECT coalesce(attrelid::regclass::text || '.' || attname, sequence::text), sequence::text
FROM unnest(%s::regclass[]) AS sequence
LEFT JOIN pg_depend ON classid = 'pg_class'::regclass AND objid = sequence AND deptype IN ('a', 'i')
LEFT JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
"""


def ask(statement: str, *parameters: Any) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(statement, parameters or None)
        return list(cursor.fetchall()) if cursor.description else []


def quoted(names: Sequence[str]) -> str:
    return ", ".join('"{}"'.format(name.replace('"', '""')) for name in names)


def place() -> str:
    named = connection.settings_dict
    return f"database {named['NAME']} at {named['HOST'] or 'localhost'}:{named['PORT'] or 5432}"


def settle_transaction() -> None:
    """For this transaction alone, which is all that a pooler keeps together."""
    ask(
        "SELECT set_config(name, value, true) FROM unnest(%s::text[], %s::text[]) AS wanted (name, value)"
        " WHERE current_setting(name, true) IS NOT NULL",
        list(_SETTINGS),
        list(_SETTINGS.values()),
    )


def relations() -> dict[str, str]:
    """The kind of each in the schema, whosever it is, but for those of extensions."""
    return dict(ask(_RELATIONS))


def migrations() -> list[str]:
    if MIGRATIONS not in relations():
        return []
    return [name for (name,) in ask(f"SELECT app || '.' || name FROM {MIGRATIONS} ORDER BY id")]


def _prefixes() -> tuple[str, ...]:
    """Our tables and functions are named after their app, which may be one that only a later release has."""
    labels = {app.label for app in apps.get_app_configs()} | {name.partition(".")[0] for name in migrations()}
    return tuple(f"{label}_" for label in {"django", *labels})


def ours(kinds: str) -> list[str]:
    prefixes = _prefixes()
    return [name for name, kind in relations().items() if kind in kinds and name.startswith(prefixes)]


def functions() -> list[str]:
    prefixes = _prefixes()
    return [signature for name, signature in ask(_FUNCTIONS) if name.startswith(prefixes)]


def tables() -> list[Table]:
    return [Table(*row) for row in ask(_COLUMNS, [name for name in ours("r") if name != MIGRATIONS])]


def sequences() -> dict[str, str]:
    """By the column that each serves, since its own name depends on what the table was first called."""
    return {key: name for key, name in ask(_SEQUENCES, ours("S")) if not key.startswith(f"{MIGRATIONS}.")}


def counts() -> dict[str, int]:
    present = relations()
    return {noun: ask(f"SELECT count(*) FROM {table}")[0][0] for table, noun in _COUNTED.items() if table in present}


def in_words(counted: dict[str, int]) -> str:
    *most, last = [terminal.counted(count, noun) for noun, count in counted.items()] or ["nothing"]
    return f"{', '.join(most)} and {last}" if most else last
