"""Writes for the few places that a person waits on, or that repeat for ever. Elsewhere, use the ORM."""

import functools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connection
from django.db.models import AutoField, JSONField, Model
from django.db.models.base import ModelState

from audit.database import repeating

M = TypeVar("M", bound=Model)


def new(model: type[M], **given: Any) -> M:
    """Like `model(**given)`, for columns only, and without the signals."""
    fixed, made = _defaults(model)
    row = blank(model)
    vars(row).update(fixed, **given)
    for column, make in made:
        if column not in given:
            vars(row)[column] = make()
    return row


def blank(model: type[M]) -> M:
    """With no values yet."""
    row = model.__new__(model)
    row._state = ModelState()
    return row


@functools.cache
def _defaults(model: type[Model]) -> tuple[dict[str, Any], list[tuple[str, Callable[[], Any]]]]:
    """Those that all rows share, and those that are made for each."""
    every = model._meta.concrete_fields
    made = [(field.attname, field.default) for field in every if field.has_default() and callable(field.default)]
    return {field.attname: field.get_default() for field in every}, made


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
    row._state.adding, row._state.db = False, DEFAULT_DB_ALIAS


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
    found: list[Any] = []
    for row in rows:
        found += values(row, fields(type(row)))
    return found


def values(row: Model, columns: Iterable[str]) -> list[Any]:
    now, in_json = vars(row), _json_columns(type(row))
    return [json.dumps(now[each]) if each in in_json and now[each] is not None else now[each] for each in columns]


@functools.cache
def _json_columns(model: type[Model]) -> frozenset[str]:
    found = {column: field for column, field in fields(model).items() if isinstance(field, JSONField)}
    assert not any(field.encoder for field in found.values()), "`values` knows no encoder."
    return frozenset(found)
