"""Reading a trail's events without taking the database's word for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db.models import Exists, OuterRef, QuerySet

from audit import chain, walking
from audit.encryption.cipher import Unreadable
from audit.models import Event, Subject
from audit.seals import merkle
from audit.seals.leaves import Leaf
from audit.seals.tree import BrokenSeal, Tree

_MOST_UNSEALED = 200


class Damaged(Exception):
    def __init__(self, event: Event, problem: str, seq: int | None = None) -> None:
        super().__init__(f"Event {seq or event.seq} of {event.subject} {event.trail} {problem}")


@dataclass(frozen=True)
class Soundness:
    sealed_through: int = 0
    """The last event that a checkpoint vouches for, and with it all before."""
    damage: str = ""


def subject_of(kind: str, trail: UUID) -> Subject | None:
    model = Subject.kinds().get(kind)
    return model._default_manager.select_related("keyring").filter(id=trail).first() if model else None


def in_order(events: QuerySet[Event]) -> Iterator[Event]:
    """Of one trail."""
    return (event for page in walking.pages(events, "seq") for event in page)


def require_link(event: Event, seq: int, previous: bytes) -> None:
    if event.seq != seq:
        raise Damaged(event, "is missing.", seq)
    if chain.link(previous, event, bytes(event.commitment)) != bytes(event.hash):
        raise Damaged(event, "was changed: its hash does not follow from its header and the event before it.")


def require_sealed(event: Event, index: int, proof: list[bytes], tree: Tree) -> None:
    leaf = merkle.leaf_hash(Leaf(event.id, event.trail, event.seq, bytes(event.hash)).encoded)
    if not merkle.verify_inclusion(leaf, index, tree.size, proof, tree.frontier.root):
        raise Damaged(event, "is not the one that was sealed: it, or one before it, was changed.")


def payload_of(event: Event, subject: Subject) -> bytes:
    """With its salt."""
    try:
        salted = subject.cipher.decrypt(event.payload, event.place)
    except Unreadable:
        raise Damaged(event, "was changed: its payload does not open.") from None
    if chain.commit_to(salted) != bytes(event.commitment):
        raise Damaged(event, "was changed: its payload is not the one that was committed to.")
    return salted


def soundness(subject: Subject) -> Soundness:
    """Of the whole trail, since a vote that was removed or disguised shows only in its neighbours."""
    headers = Event.objects.filter(trail=subject.id, seq__lte=subject.seq).defer("payload")
    seq, head = 0, chain.START
    try:
        for seq, event in enumerate(in_order(headers), 1):
            require_link(event, seq, head)
            head = bytes(event.hash)
        if (seq, head) != (subject.seq, bytes(subject.head)) or _goes_beyond_its_head(subject):
            return Soundness(damage=f"Its trail was cut short or written again: it ends at event {seq}.")
        tree = Tree.latest()
        for event in headers.order_by("-seq")[:_MOST_UNSEALED]:
            if (index := tree.index_of(event.id)) is not None:
                require_sealed(event, index, tree.inclusion(index), tree)
                return Soundness(event.seq)
    except (Damaged, BrokenSeal) as error:
        return Soundness(damage=str(error))
    return Soundness()


def _goes_beyond_its_head(subject: Subject) -> bool:
    """In one statement, since a live trail grows meanwhile."""
    later = Event.objects.filter(trail=subject.id, seq__gt=OuterRef("seq"))
    return type(subject)._default_manager.filter(Exists(later), id=subject.id).exists()
