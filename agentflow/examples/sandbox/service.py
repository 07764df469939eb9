"""What the sandbox's services have in common: routes, and a store of their own."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from .journal import Journal, R


@dataclass(frozen=True)
class Request:
    query: dict[str, str]
    body: bytes
    key: str | None
    """The idempotency key."""


Routes = dict[str, Callable[[Request], object]]
"""By method and path, as in "GET /accounts"."""


class Store(Generic[R]):
    """The latest record under each name, in the order in which the names came."""

    def __init__(self, path: Path, record_type: type[R], name: Callable[[R], object]) -> None:
        self.lock = threading.RLock()
        self._journal, self._name = Journal(path, record_type), name
        self._latest = {name(record): record for record in self._journal.records}

    def put(self, record: R) -> R:
        with self.lock:
            if self._latest.get(self._name(record)) != record:
                self._journal.append(record)
                self._latest[self._name(record)] = record
        return record

    def get(self, name: object) -> R | None:
        return self._latest.get(name)

    def all(self) -> list[R]:
        with self.lock:
            return list(self._latest.values())
