"""Ids that the sealer passed over. Ids do not commit in order, so a slow transaction may still hold one.

An insert locks the table before it draws its id, and keeps that lock until its commit is visible. So once a higher id
has been seen, whoever drew a lower one is either finished or among the table's writers.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from audit.database.writers import writers_of


class Gap(NamedTuple):
    first: int
    last: int
    writers: list[str]
    """The transactions that could hold these ids."""


def writers() -> list[str]:
    return writers_of("audit_event")


def between(first: int, last: int, found: Sequence[int]) -> Iterator[tuple[int, int]]:
    """The spans from `first` to `last` that hold none of the ascending ids `found`."""
    for taken in [*(each for each in found if first <= each <= last), last + 1]:
        if first < taken:
            yield first, taken - 1
        first = taken + 1


def still_open(gaps: Iterable[Gap], writing: Sequence[str], found: Sequence[int], read_through: float) -> list[Gap]:
    """`writing` was listed before a read that `found` every committed id of the gaps, up to `read_through`."""
    return [
        Gap(first, last, gap.writers)
        for gap in gaps
        for first, last in between(gap.first, gap.last, found)
        if last > read_through or set(gap.writers).intersection(writing)
    ]
