"""Checking that history is whole: every link, every payload, every rebuilt state, and every head."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from uuid import UUID

from django.db import connection, transaction
from django.db.models import Exists, OuterRef

from audit import chain, states
from audit.cipher import Unreadable
from audit.models import Event, Subject

_BATCH = 500


class Fault(Exception):
    def __init__(self, subject: str, trail: UUID, seq: int, problem: str) -> None:
        super().__init__(f"Event {seq} of {subject} {trail} {problem}")
        self.trail, self.seq = trail, seq


@dataclass
class Tally:
    trails: int = 0
    events: int = 0


def verify(on_progress: Callable[[Tally], None] = lambda tally: None) -> Tally:
    """Raise the first `Fault`. Reads one snapshot of the database, so it can run beside live work."""
    tally = Tally()
    with transaction.atomic(durable=True):
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        kinds = Subject.kinds()
        for model in kinds.values():
            for subject, events in _trails(model):
                _verify_trail(subject, events)
                tally.trails += subject.seq > 0
                tally.events += subject.seq
                on_progress(tally)
        _find_strays(kinds)
    return tally


def _trails(model: type[Subject]) -> Iterator[tuple[Subject, Iterable[Event]]]:
    """In pages rather than through a server's cursor, which a fault would leave for the garbage collector to close."""
    everyone = later = model._default_manager.select_related("keyring").order_by("id")
    while batch := {subject.id: subject for subject in later[:_BATCH]}:
        later = everyone.filter(id__gt=max(batch))
        for trail, group in itertools.groupby(_events_of(list(batch)), lambda event: event.trail):
            yield batch.pop(trail), group
        yield from ((subject, ()) for subject in batch.values())


def _events_of(trails: list[UUID]) -> Iterator[Event]:
    in_order = Event.objects.order_by("trail", "seq")
    while trails and (page := list(in_order.filter(trail__in=trails)[:_BATCH])):
        yield from page
        last = page[-1].trail
        while page := list(in_order.filter(trail=last, seq__gt=page[-1].seq)[:_BATCH]):
            yield from page
        trails = [trail for trail in trails if trail > last]


def _verify_trail(subject: Subject, events: Iterable[Event]) -> None:
    def fault(seq: int, problem: str) -> Fault:
        return Fault(subject.subject_kind, subject.id, seq, problem)

    seq, head = 0, chain.START
    state: states.State | None = None
    try:
        stored_seq, stored = subject.stored_state() or (0, b"")
    except Unreadable:
        raise fault(subject.seq, "has a stored state that does not open.") from None
    for event in events:
        seq += 1
        if event.seq != seq:
            raise fault(seq, "is missing.")
        head = chain.link(head, event, bytes(event.commitment))
        if head != bytes(event.hash):
            raise fault(seq, "was changed: its hash does not follow from its header and the event before it.")
        try:
            salted = subject.cipher.decrypt(event.payload, event.place)
            if chain.commit_to(salted) != bytes(event.commitment):
                raise fault(seq, "was changed: its payload is not the one that was committed to.")
            if change := chain.read_payload(salted).change:
                state = states.replay(state and state.tree, [change])
        except Unreadable:
            raise fault(seq, "was changed: its payload does not open.") from None
        except states.Diverged:
            raise fault(seq, "does not rebuild the state that it recorded.") from None
        if seq == stored_seq and (state is None or state.encoded != stored):
            raise fault(seq, "rebuilds a state that differs from the stored one.")
    if seq < max(subject.seq, stored_seq):
        raise fault(seq + 1, "is missing: the trail was cut short.")
    if seq > subject.seq:
        raise fault(subject.seq + 1, "was added: it lies beyond the trail's head.")
    if head != bytes(subject.head):
        raise fault(seq, "is not the trail's head: the chain was written again.")
    for seq, problem in subject.disagreements():
        raise fault(seq, problem)


def _find_strays(kinds: dict[str, type[Subject]]) -> None:
    strays = Event.objects.all()
    for model in kinds.values():
        strays = strays.filter(~Exists(model._default_manager.filter(id=OuterRef("trail"))))
    if stray := strays.order_by("trail", "seq").first():
        raise Fault(stray.subject, stray.trail, stray.seq, "belongs to nothing: its subject was deleted.")
