"""Writes for the few places that a person waits on, or that repeat for ever. Elsewhere, use the ORM."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from django.db import connection
from django.db.models import AutoField, Model

from audit.database import repeating


def insert(rows: Sequence[Model]) -> None:
    """Like `bulk_create`, for a few rows of one model."""
    model = type(rows[0])
    sql = f"{insertion(model, len(rows))} RETURNING {model._meta.pk.column}"
    for row, [key] in zip(rows, repeating.fetch(sql, all_values(rows)), strict=True):
        row.pk = key
        note_stored(row)


def update(row: Model, *columns: str) -> None:
    """Like `save(update_fields=columns)`."""
    sql = f"UPDATE {row._meta.db_table} SET {assignment(columns)} WHERE id = %s"
    repeating.fetch(sql, [*values(row, columns), row.pk])


def note_stored(row: Model) -> None:
    row._state.adding, row._state.db = False, connection.alias


@functools.lru_cache(maxsize=512)
def insertion(model: type[Model], count: int, *, joined_to: str = "") -> str:
    """Takes `all_values`. Joined to a relation that is empty, it inserts nothing."""
    names = ", ".join(f'"{column}"' for column in fields(model))
    row = "(" + ", ".join(f"%s::{field.db_type(connection)}" for field in fields(model).values()) + ")"
    sources = ", ".join(filter(None, [f"(VALUES {', '.join([row] * count)}) AS new", joined_to]))
    return f"INSERT INTO {model._meta.db_table} ({names}) SELECT new.* FROM {sources}"


def assignment(columns: Iterable[str]) -> str:
    return ", ".join(f'"{column}" = %s' for column in columns)


@functools.cache
def fields(model: type[Model]) -> dict[str, Any]:
    return {field.attname: field for field in model._meta.concrete_fields if not isinstance(field, AutoField)}


def all_values(rows: Iterable[Model]) -> list[Any]:
    return [value for row in rows for value in values(row, fields(type(row)))]


def values(row: Model, columns: Iterable[str]) -> list[Any]:
    known, now = fields(type(row)), vars(row)
    return [
        known[column].get_db_prep_save(now[column], connection) if type(now[column]) in (dict, list) else now[column]
        for column in columns
    ]
