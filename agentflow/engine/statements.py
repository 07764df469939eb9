"""The engine's only SQL. A claim is one statement, and so is a commit, because the ORM would cost three times more."""

import functools
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import connection, models

from agentflow.engine.models import Effect, Run
from audit.models import Event, Keyring

Columns = tuple[str, ...]

_CLAIM = """
    UPDATE engine_run AS run
    SET status = 'running', epoch = epoch + 1, attempts = attempts + 1,
        lease_until = audit_now() + %s, not_before = NULL, ring_at = NULL
    FROM audit_keyring AS keyring
    WHERE run.id = %s AND keyring.id = run.keyring_id
      AND status = 'ready' AND (not_before IS NULL OR not_before <= audit_now())
      AND workflow || ':' || version = ANY(%s::text[])
    RETURNING run.*, keyring.record, keyring.context, audit_now() AS now
"""

# A locked run is being committed or reaped. Waiting for it could deadlock with a child that locks its parent.
_RENEW = """
    UPDATE engine_run SET lease_until = audit_now() + %s
    WHERE id IN (
        SELECT id FROM engine_run JOIN unnest(%s::uuid[], %s::int[]) AS held (id, epoch) USING (id, epoch)
        WHERE status = 'running' FOR NO KEY UPDATE OF engine_run SKIP LOCKED
    )
"""


def claim(run_id: UUID, lease: timedelta, known: list[str]) -> tuple[Run, datetime] | None:
    """Take a ready run of one of the `known` workflows, and count the attempt. Also gives the database's time."""
    values: list[Any] = [lease, run_id, known]
    rows: list[Any] = list(Run.objects.raw(_CLAIM, values))
    if not rows:
        return None
    run = rows[0]
    run.keyring = Keyring(id=run.keyring_id, record=run.record, context=run.context)
    return run, run.now


def renew(held: Sequence[tuple[UUID, int]], lease: timedelta) -> None:
    with connection.cursor() as cursor:
        cursor.execute(_RENEW, [lease, [run_id for run_id, _ in held], [epoch for _, epoch in held]])


def commit(
    run: Run, before: dict[str, Any], events: list[Event], effects: Iterable[tuple[Effect, dict[str, Any] | None]]
) -> datetime | None:
    """Write what changed in a run and its effects, with its events, or nothing if anyone else got there first.

    `before` is a row's attributes as they were read, and None for a new effect. Gives the database's time, or None.
    """
    run_columns = _changed(run, before)
    values = [*_values(run, run_columns), run.id, before["seq"], before["epoch"]]
    for event in events:
        values += _values(event, _all_columns(Event))
    effect_columns: list[Columns | None] = []
    for effect, was in effects:
        if was is None:
            effect_columns.append(None)
            values += _values(effect, _all_columns(Effect))
        elif columns := _changed(effect, was):
            effect_columns.append(columns)
            values += [*_values(effect, columns), effect.id]
    with connection.cursor() as cursor:
        cursor.execute(_commit_sql(run_columns, len(events), tuple(effect_columns)), values)
        row = cursor.fetchone()
    return row[0] if row else None


@functools.lru_cache(maxsize=512)
def _commit_sql(run_columns: Columns, events: int, effects: tuple[Columns | None, ...]) -> str:
    # Every other part selects from `moved`, and so does nothing when the guard fails.
    parts = [f"UPDATE engine_run SET {_assign(run_columns)} WHERE id = %s AND seq = %s AND epoch = %s RETURNING 1"]
    if events:
        parts.append(_insert(Event, events))
    for columns in effects:
        update = f"UPDATE engine_effect SET {_assign(columns or ())} FROM moved WHERE id = %s"
        parts.append(update if columns else _insert(Effect, 1))
    named = ", ".join(f"{f'part{index}' if index else 'moved'} AS ({part})" for index, part in enumerate(parts))
    return f"WITH {named} SELECT audit_now() FROM moved"


def _assign(columns: Columns) -> str:
    return ", ".join(f'"{column}" = %s' for column in columns)


def _insert(model: type[models.Model], rows: int) -> str:
    fields = _fields(model)
    names = ", ".join(f'"{column}"' for column in fields)
    row = "(" + ", ".join(f"%s::{field.db_type(connection)}" for field in fields.values()) + ")"
    table = model._meta.db_table
    return f"INSERT INTO {table} ({names}) SELECT new.* FROM (VALUES {', '.join([row] * rows)}) AS new, moved"


@functools.cache
def _fields(model: type[models.Model]) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields if not isinstance(field, models.AutoField)}


def _all_columns(model: type[models.Model]) -> Columns:
    return tuple(_fields(model))


def _changed(row: models.Model, before: dict[str, Any]) -> Columns:
    now = vars(row)
    return tuple(column for column in _fields(type(row)) if now[column] != before[column])


def _values(row: models.Model, columns: Columns) -> list[Any]:
    fields, now = _fields(type(row)), vars(row)
    return [
        fields[column].get_db_prep_save(now[column], connection) if type(now[column]) in (dict, list) else now[column]
        for column in columns
    ]
