"""Statements that are sent again and again, with other values. The database plans each only once, where it can."""

from collections.abc import Sequence
from typing import Any, cast

from django.db import DEFAULT_DB_ALIAS, connections


def fetch(sql: str, values: Sequence[Any] = ()) -> list[Any]:
    """Its rows, if it gives any. The server binds the values, so one whose type it cannot infer needs a cast."""
    database = connections[DEFAULT_DB_ALIAS]
    if hasattr(database, "fetch_prepared") and (found := database.fetch_prepared(sql, values)) is not None:
        return cast(list[Any], found)
    with database.cursor() as cursor:
        cursor.execute(sql, values)
        return list(cursor.fetchall()) if cursor.description else []
