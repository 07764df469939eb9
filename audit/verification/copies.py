"""Checking the rows that repeat what events say, and that pages and the engine go by. Each app registers its own."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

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


_sources: list[Callable[[], Iterable[Copy]]] = []


def register(source: Callable[[], Iterable[Copy]]) -> None:
    _sources.append(source)


def first_fault() -> Fault | None:
    for copy in (copy for source in _sources for copy in source()):
        for trail, ref, *_ in copy.events.difference(copy.rows)[:1]:
            recording = copy.events.filter(trail=trail, **({} if ref == trail else {"ref": ref}))
            subject, seq = recording.order_by("-seq").values_list("subject", "seq")[0]
            return Fault.at(subject, trail, seq, f"is not what the stored {copy.name} {ref} says: that was changed.")
        for trail, ref, *_ in copy.rows.difference(copy.events)[:1]:
            fault = Fault(f"The stored {copy.name} {ref} was changed or added: no event of {trail} records it so.")
            fault.trail = trail
            return fault
    return None
