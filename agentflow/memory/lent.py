"""Long-term memory as it is lent to an action."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Protocol, TypeVar
from uuid import UUID

from agentflow.memory import recalling, writing
from agentflow.workflow.recollection import Address, Origin, Recalled, Way

T = TypeVar("T")


class Querying(Protocol):
    """Runs the work, again if the database was lost. All of it is safe to repeat."""

    def __call__(self, work: Callable[[], T], /) -> T: ...


class LentMemory:
    def __init__(self, query: Querying, origin: Origin) -> None:
        self._query, self._origin = query, origin

    def remember(
        self,
        address: Address,
        text: str,
        *,
        key: str,
        links: Sequence[UUID],
        keep_for: timedelta | None,
        with_vector: bool,
    ) -> UUID:
        return self._query(
            lambda: writing.remember(
                address, text, origin=self._origin, key=key, links=links, keep_for=keep_for, with_vector=with_vector
            )
        )

    def recall(self, address: Address, query: str, by: Way, limit: int) -> Recalled:
        return self._query(lambda: recalling.recall(address, query, by, limit))

    def forget(self, address: Address, entry: UUID) -> None:
        self._query(lambda: writing.forget(address, entry, self._origin))
