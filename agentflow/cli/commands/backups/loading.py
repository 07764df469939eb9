"""Replacing all that a database holds with a backup, in one transaction: whatever cuts it off, the old one stays.

The tables are made by the migrations that the backup names, and are then migrated like those of any older release.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from django.core.management import call_command
from django.db import InternalError, connection
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.loader import MigrationLoader

from agentflow.cli.commands.backups import catalog
from agentflow.cli.commands.backups.archive import Reader, Refused
from agentflow.cli.commands.backups.catalog import ask, quoted
from agentflow.site import schema

# Each comes as the statement that sets it aside and the one that brings it back, those that need an index first.
# Triggers would note, count and refuse what is only being put back. The rest is far quicker done once, at the end.
_IN_THE_WAY = """
WITH ours AS (SELECT unnest(%s::regclass[]) AS id)
SELECT 1, format('ALTER TABLE %%s DROP CONSTRAINT %%I', id, conname),
    format('ALTER TABLE %%s ADD CONSTRAINT %%I %%s', id, conname, pg_get_constraintdef(oid))
FROM ours JOIN pg_constraint ON conrelid = id WHERE contype = 'f' OR NOT convalidated
UNION ALL
SELECT 2, format('DROP INDEX %%s', indexrelid::regclass), pg_get_indexdef(indexrelid)
FROM ours JOIN pg_index ON indrelid = id
WHERE NOT EXISTS (SELECT FROM pg_constraint WHERE conindid = indexrelid AND contype <> 'f')
UNION ALL
SELECT 3, format('ALTER TABLE %%s DISABLE TRIGGER %%I', id, tgname),
    format('ALTER TABLE %%s ENABLE TRIGGER %%I', id, tgname)
FROM ours JOIN pg_trigger ON tgrelid = id WHERE NOT tgisinternal AND tgenabled = 'O'
ORDER BY 1
"""
_KINDS = {"v": "VIEW", "m": "MATERIALIZED VIEW", "rp": "TABLE", "S": "SEQUENCE"}


def unknown_migrations(names: list[str]) -> list[str]:
    known = MigrationLoader(None).disk_migrations
    replaced = [key for migration in known.values() for key in migration.replaces]
    return sorted(set(names) - {".".join(key) for key in [*known, *replaced]})


@contextmanager
def replacing() -> Iterator[None]:
    """The transaction. Not `atomic`, inside which Django refuses some migrations."""
    connection.set_autocommit(False)
    try:
        with connection.execute_wrapper(_not_concurrently):
            catalog.settle_transaction()
            if not ask("SELECT pg_try_advisory_xact_lock(hashtext('agentflow migrate'))")[0][0]:
                raise Refused("Another restore or a migration is at work on this database.")
            yield
        connection.commit()
    finally:
        # Which rolls back whatever was not committed.
        connection.close()


def _not_concurrently(execute: Callable[..., Any], statement: str, *rest: Any) -> Any:
    """No transaction can build an index so, and nobody else is there to be spared the wait."""
    return execute(re.sub(r"\bINDEX CONCURRENTLY\b", "INDEX", statement), *rest)


def load(reader: Reader, tell: Callable[[str], None]) -> None:
    made_by = {(app, name) for app, _, name in (each.partition(".") for each in reader.manifest.migrations)}
    if schema.is_squashed_away(made_by):
        raise Refused(f"The database in {reader.name} {schema.TOO_OLD}")
    tell("Making the tables")
    _drop_everything()
    _migrate(lambda each: not made_by.isdisjoint([(each.app_label, each.name), *each.replaces]))
    tables = {table.name: table for table in catalog.tables()}
    in_the_way = ask(_IN_THE_WAY, list(tables))
    for _, set_aside, _ in in_the_way:
        ask(set_aside)
    # Of what the migrations have put in.
    ask("; ".join(f"DELETE FROM {quoted([name])}" for name in tables))
    for table, pieces in reader.tables():
        tell(f"Loading {table.name}")
        if table.name not in tables or set(table.columns) != set(tables[table.name].columns):
            raise Refused(f"The table {table.name} in {reader.name} is not as agentflow's migrations make it.")
        statement = f"COPY {quoted([table.name])} ({quoted(table.columns)}) FROM STDIN"
        with connection.cursor() as cursor, cursor.copy(statement) as copy:
            for piece in pieces:
                copy.write(piece)
    for key, name in catalog.sequences().items():
        ask("SELECT setval(%s, %s, false)", name, reader.manifest.sequences[key])
    tell("Building indexes")
    # Without statistics, checking the foreign keys and the first hour's queries are planned for empty tables.
    ask(f"ANALYZE {quoted(list(tables))}")
    for _, _, bring_back in reversed(in_the_way):
        ask(bring_back)
    tell("Migrating")
    _migrate(lambda migration: True)
    # For what follows any migration: permissions, and pgvector if the server has it.
    call_command("migrate", verbosity=0, interactive=False, skip_checks=True)


def _drop_everything() -> None:
    """Never with CASCADE, which would silently take others' views along."""
    # The last of the tables tells which apps there were.
    relations, functions = {word: catalog.ours(kinds) for kinds, word in _KINDS.items()}, catalog.functions()
    try:
        for word, names in relations.items():
            if names:
                ask(f"DROP {word} IF EXISTS {quoted(names)}")
        if functions:
            ask(f"DROP ROUTINE {', '.join(functions)}")
    except InternalError as error:
        detail = getattr(error.__cause__, "diag", None)
        if not detail or detail.sqlstate != "2BP01":
            raise
        first = detail.message_detail.partition("\n")[0]
        raise Refused(f"In this database, {first}. Drop that first, or restore into an empty database.") from None


def _migrate(is_wanted: Callable[[Migration], bool]) -> None:
    def after_each(action: str, *details: object) -> None:
        # As its own commit would have. A table with checks pending cannot be altered.
        if action == "apply_success":
            connection.check_constraints()

    executor = MigrationExecutor(connection, after_each)
    targets = executor.loader.graph.leaf_nodes()
    if plan := [step for step in executor.migration_plan(targets) if is_wanted(step[0])]:
        executor.migrate(targets, plan)
