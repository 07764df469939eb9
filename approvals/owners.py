"""What an obligation can belong to. `approvals` knows nothing of runs: the engine registers itself here."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, Protocol
from uuid import UUID

from django.db import transaction

from approvals.models import Obligation, Status
from audit import clock
from audit.access import Account
from audit.database import rows
from audit.sensitive.masks import Marked
from audit.trails import Trail


@dataclass(frozen=True)
class Milestone:
    """A line of the receipt: what has become of the call, as committed."""

    text: str
    tone: Literal["good", "waiting", "bad"]
    at: datetime | None = None
    result: Any = None
    stops_the_call: bool = False
    """Of a pending request: approving it would run nothing."""


@dataclass(frozen=True)
class Reading:
    """An answer, or edited arguments, as the owner's types make them."""

    value: Any
    files: Mapping[UUID, bytes] = field(default_factory=dict)
    required_stages: Sequence[Mapping[str, Any]] = ()
    """Who must approve the edited call, besides those who were asked."""
    for_owner: Any = None
    """Handed back to `Owner.revised`."""
    marked: Sequence[Marked] = ()


class Owner(Protocol):
    def lock(self, owner_id: UUID) -> Trail[Any]:
        """Lock the owner's row, and give the trail that the obligation's events go to."""

    def read_answer(self, obligation: Obligation, answer: dict[str, Any]) -> Reading:
        """Called before any lock is taken. Raises `Malformed`."""

    def read_arguments(self, obligation: Obligation, edited: dict[str, Any]) -> Reading:
        """Called before any lock is taken. Raises `Malformed`."""

    def revised(self, trail: Any, obligation: Obligation, reading: Reading) -> None:
        """Called inside the transaction of an edit."""

    def settled(self, trail: Any, obligation: Obligation) -> None:
        """Called inside the transaction that settles the obligation, with the trail that `lock` gave."""

    def progress(self, obligation: Obligation) -> list[Milestone]: ...

    def mishaps(self, approved: Sequence[Obligation]) -> dict[UUID, str]:
        """For lists, in one query: a few words for each of these whose call did not end as done."""

    def address(self, obligation: Obligation, account: Account) -> str | None:
        """The owner's page, if the account may see it."""


_owners: dict[str, Owner] = {}


def register(kind: str, owner: Owner) -> None:
    _owners[kind] = owner


def owner_of(obligation: Obligation) -> Owner | None:
    """For a free-standing obligation, whoever has registered under the empty kind."""
    return _owners[obligation.owner_kind] if obligation.owner_kind else _owners.get("")


def note_mishaps(listed: Iterable[Obligation]) -> None:
    """So that no list says "approved" alone of a call that then failed."""
    approved = [each for each in listed if each.status == Status.APPROVED and each.owner_kind in _owners]
    for kind in {each.owner_kind for each in approved}:
        its_own = [each for each in approved if each.owner_kind == kind]
        found = _owners[kind].mishaps(its_own)
        for each in its_own:
            each.mishap = found.get(each.id, "")


@contextmanager
def locked(seen: Obligation) -> Iterator[tuple[Trail[Any], Obligation]]:
    """One transaction on an obligation as it is now. The owner is locked first, as everywhere."""
    with transaction.atomic():
        owner = owner_of(seen) if seen.owner_id else None
        trail = owner.lock(seen.trail_id) if owner else None
        obligation = rows.by_id(Obligation, seen.id, lock=True)
        if trail is None:
            trail = Trail(obligation, clock.now())
        else:
            obligation.keyring = trail.subject.keyring
        yield trail, obligation
        if trail.events:
            trail.save()
