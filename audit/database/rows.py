"""Reads for the few places that a person waits on, or that repeat for ever. Elsewhere, use the ORM.

Building and compiling a queryset costs several times what PostgreSQL takes to answer it.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from django.core.exceptions import ObjectDoesNotExist
from django.db import connection
from django.db.models import Model, QuerySet

from audit.database import storing
from audit.database.repeating import fetch
from audit.models import Keyring, Subject

M = TypeVar("M", bound=Model)
S = TypeVar("S", bound=Subject)


def where(model: type[M], condition: str, *values: Any) -> list[M]:
    """Whole rows. `condition` is SQL from the code, and may end in an order or a lock."""
    found = fetch(f"SELECT {columns(model)} FROM {model._meta.db_table} WHERE {condition}", values)
    return [restore(model, row) for row in found]


def by_id(model: type[M], row_id: object, *, lock: bool = False) -> M:
    """Like `objects.get(id=...)`, with `select_for_update(no_key=True)` if `lock`."""
    for row in where(model, "id = %s FOR NO KEY UPDATE" if lock else "id = %s", row_id):
        return row
    raise _missing(model, row_id)


def with_keyring(model: type[S], row_id: object, *, lock: bool = False) -> S:
    """Like `by_id`, with the keyring in the same statement. The keyring is never locked."""
    table = model._meta.db_table
    for subject in with_keyrings(
        model, f"{table}.id = %s" + (f" FOR NO KEY UPDATE OF {table}" if lock else ""), row_id
    ):
        return subject
    raise _missing(model, row_id)


def with_keyrings(model: type[S], condition: str, *values: Any) -> list[S]:
    """Like `where`, with each one's keyring."""
    subjects, table = [], model._meta.db_table
    for *row, record, context in fetch(
        f"SELECT {columns(model)}, keyring.record, keyring.context FROM {table}"
        f" JOIN audit_keyring AS keyring ON keyring.id = keyring_id WHERE {condition}",
        values,
    ):
        subjects.append(subject := restore(model, row))
        subject.keyring = restore(Keyring, [subject.keyring_id, record, context])
    return subjects


def wait_for_twins(fingerprint: bytes | memoryview) -> None:
    """Until the caller's transaction ends, nobody else gets past this with the same fingerprint."""
    fetch("SELECT pg_advisory_xact_lock(%s::bigint)", [int.from_bytes(fingerprint[:8], signed=True)])


def any_of(querysets: Iterable[QuerySet[Any]]) -> Callable[[], bool]:
    """Compile once the question whether any of these has a row. They must take the time from `Now()`."""
    # Not EXISTS, which drops the order, and with it the planner's reason to use an index.
    parts = [each.values("pk")[:1].query.sql_with_params() for each in querysets]
    sql = "SELECT " + " OR ".join(f"({part}) IS NOT NULL" for part, _ in parts)
    values = [value for _, of_part in parts for value in of_part]

    def ask() -> bool:
        with connection.cursor() as cursor:
            cursor.execute(sql, values)
            return bool(cursor.fetchone()[0])

    return ask


def _missing(model: Any, row_id: object) -> ObjectDoesNotExist:
    error: ObjectDoesNotExist = model.DoesNotExist(f"{model.__name__} {row_id} does not exist.")
    return error


def restore(model: type[M], row: Sequence[Any]) -> M:
    """From the values of its `columns`."""
    names, converters = _layout(model)
    restored = storing.blank(model)
    values = vars(restored)
    values.update(zip(names, row, strict=True))
    for name, convert in converters:
        values[name] = convert(values[name], None, connection)
    storing.note_stored(restored)
    return restored


@functools.cache
def columns(model: type[Model]) -> str:
    return ", ".join(f'{model._meta.db_table}."{field.column}"' for field in model._meta.concrete_fields)


@functools.cache
def _layout(model: type[Model]) -> tuple[list[str], list[tuple[str, Any]]]:
    fields = model._meta.concrete_fields
    converters = [(field.attname, each) for field in fields for each in field.get_db_converters(connection)]
    return [field.attname for field in fields], converters
