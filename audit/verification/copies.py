"""Checking the rows that repeat what events say, and that pages and the engine go by. Each app registers its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import QuerySet

from audit.models import Event
from audit.verification.faults import Fault


@dataclass(frozen=True)
class Copy:
    """Two lists that must be equal. Each item is a trail, the id of what it concerns, and any further facts."""

    name: str
    """Of one row, such as "decision on the obligation"."""
    events: QuerySet[Event, Any]
    rows: QuerySet[Any, Any]
    allows_more_rows: bool = False


_sources: list[Callable[[], Iterable[Copy]]] = []


def register(source: Callable[[], Iterable[Copy]]) -> None:
    _sources.append(source)


def first_fault() -> Fault | None:
    for copy in (copy for source in _sources for copy in source()):
        for trail, ref in _one_of(copy.events.difference(copy.rows)):
            recording = copy.events.filter(trail=trail, **({} if ref == trail else {"ref": ref}))
            subject, seq = recording.order_by("-seq").values_list("subject", "seq")[0]
            return Fault.at(subject, trail, seq, f"is not what the stored {copy.name} {ref} says: that was changed.")
        for trail, ref in [] if copy.allows_more_rows else _one_of(copy.rows.difference(copy.events)):
            fault = Fault(f"The stored {copy.name} {ref} was changed or added: no event of {trail} records it so.")
            fault.trail = trail
            return fault
    return None


def _one_of(items: QuerySet[Any, Any]) -> list[tuple[UUID, UUID]]:
    """Without its further facts, which a forger can make such that Python cannot hold them."""
    query, values = items.query.sql_with_params()
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT its_trail, its_id FROM ({query}) AS item (its_trail, its_id) LIMIT 1", values)
        return list(cursor.fetchall())
