"""Schedules, as erasure sees them: neither app imports the other, so they meet here."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple
from uuid import UUID


class Keeper(NamedTuple):
    labels: Callable[[], Mapping[UUID, Mapping[str, str]]]
    """Of each that it keeps, by id."""
    erase: Callable[[Sequence[UUID], str, UUID], None]
    """Takes the ids, who ordered the erasure, and its id. It joins the caller's transaction."""


_keepers: list[Keeper] = []


def register(keeper: Keeper) -> None:
    _keepers.append(keeper)


def labels() -> dict[UUID, Mapping[str, str]]:
    return {kept: labels for keeper in _keepers for kept, labels in keeper.labels().items()}


def erase(ids: Sequence[UUID], actor: str, erasure_id: UUID) -> None:
    for keeper in _keepers if ids else ():
        keeper.erase(ids, actor, erasure_id)
