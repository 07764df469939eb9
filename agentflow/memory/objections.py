"""What keeps an admin from deleting entries. Legal holds, of which memory knows nothing, register here."""

from collections.abc import Callable, Iterable
from uuid import UUID

from agentflow.memory.models import Entries

Objector = Callable[[Iterable[UUID]], str | None]
"""Given the runs that wrote the entries, a sentence that says why they must stay, if they must."""

_objectors: list[Objector] = []


def register(objector: Objector) -> None:
    _objectors.append(objector)


def to_deleting(entries: Entries) -> str | None:
    writers = entries.order_by().values_list("run", flat=True).distinct()
    return next(filter(None, (objector(writers) for objector in _objectors)), None)
