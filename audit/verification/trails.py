"""Checking each trail: every link, every payload, every rebuilt state, and its head."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from typing import Any
from uuid import UUID

import psycopg
from django.db import connection
from django.db.models import Exists, F, Func, IntegerField, OuterRef, QuerySet, Value

from audit import chain, states
from audit.encryption import keys
from audit.encryption.cipher import Cipher, Unreadable
from audit.models import Event, Subject, event_place
from audit.verification.faults import Fault, earliest

_BATCH = 1000
_BYTES_OF_STATES = 16 * 1024 * 1024

# As the text that is hashed, which costs a fraction of a model. Large payloads are left to be read one at a time.
_EVENTS = """
SELECT id, seq, commitment, hash, CASE WHEN octet_length(payload) <= 16384 THEN payload END,
    format::text, subject, trail::text, seq::text, kind, trunc(extract(epoch FROM at) * 1000000)::text,
    actor, step, about, coalesce(ref::text, '')
FROM audit_event AS event WHERE {} ORDER BY event.trail, event.seq LIMIT %s
"""
_TRAIL = 7
Row = tuple[Any, ...]


Share = tuple[UUID, UUID]
"""The least and the greatest id of some trails."""


@dataclass
class Checked:
    trails: int = 0
    erased_trails: int = 0
    events: int = 0
    fault: Fault | None = None


def shares(count: int) -> list[Share]:
    bounds = [2**128 * each // count for each in range(count + 1)]
    return [(UUID(int=start), UUID(int=stop - 1)) for start, stop in itertools.pairwise(bounds)]


def check(share: Share) -> Checked:
    checked = Checked()
    for subject, fault in _check_each(share):
        checked.fault = earliest(checked.fault, fault)
        checked.trails += subject.seq > 0
        checked.erased_trails += subject.keyring.is_erased
        checked.events += subject.seq
    return checked


def _check_each(share: Share) -> Iterator[tuple[Subject, Fault | None]]:
    for model in Subject.kinds().values():
        for batch in _batches(model, share):
            for trail, events in itertools.groupby(_events_of(list(batch)), itemgetter(_TRAIL)):
                subject = batch.pop(trail)
                yield subject, _first_fault(subject, events)
            yield from ((subject, _first_fault(subject, ())) for subject in batch.values())


def first_stray() -> Fault | None:
    strays = Event.objects.defer("payload", "at")
    for model in Subject.kinds().values():
        strays = strays.filter(~Exists(_with_trails(model).filter(id=OuterRef("trail"))))
    if (stray := strays.order_by("id").first()) is None:
        return None
    problem = "belongs to nothing: its subject was deleted, or its keys were."
    return Fault.at(stray.subject, stray.trail, stray.seq, problem, order=stray.id)


def _with_trails(model: type[Subject]) -> QuerySet[Subject]:
    """One that has an owner's keys writes to its owner's trail."""
    subjects = model._default_manager.filter(keyring__record__isnull=False)
    return subjects.filter(seq__gt=0) | subjects.filter(keyring_id=F("id"))


def _batches(model: type[Subject], share: Share) -> Iterator[dict[str, Subject]]:
    """In pages rather than through a server's cursor, which a fault would leave for the garbage collector to close."""
    everyone = later = _with_trails(model).filter(id__range=share).order_by("id")
    size = Func(model.state_columns[0], function="octet_length") if model.state_columns else Value(0)
    size.output_field = IntegerField()
    needed = everyone.select_related("keyring").only("seq", "head", "keyring", *model.state_columns)
    while sizes := list(later.values_list("id", size)[:_BATCH]):
        before = itertools.accumulate((each for _, each in sizes), initial=0)
        last = [each for (each, _), taken in zip(sizes, before, strict=False) if taken < _BYTES_OF_STATES][-1]
        yield {str(subject.id): subject for subject in needed.filter(id__range=(sizes[0][0], last))}
        later = everyone.filter(id__gt=last)


def _events_of(trails: list[str]) -> Iterator[Row]:
    while trails and (page := _page("trail = ANY(%s::uuid[])", "{" + ",".join(trails) + "}")):
        yield from page
        if len(page) < _BATCH:
            return
        last = page[-1][_TRAIL]
        while page := _page("trail = %s AND seq > %s", last, page[-1][1]):
            yield from page
        trails = [trail for trail in trails if trail > last]


def _page(condition: str, *values: str | int) -> list[Row]:
    # Django's cursors take only text, in which every byte travels as two digits.
    with connection.wrap_database_errors, psycopg.Cursor(connection.connection) as cursor:
        return cursor.execute(_EVENTS.format(condition), [*values, _BATCH], binary=True).fetchall()


class _Broken(Exception):
    """Its argument is the rest of a sentence about an event."""


def _first_fault(subject: Subject, events: Iterable[Row]) -> Fault | None:
    def fault(seq: int, problem: str, order: float = math.inf) -> Fault:
        return Fault.at(subject.subject_kind, subject.id, seq, problem, order=order)

    try:
        cipher = _cipher_of(subject)
        stored_seq, stored = (cipher and subject.stored_state()) or (0, b"")
    except _Broken as broken:
        return fault(1, str(broken))
    except Unreadable:
        return fault(subject.seq, "has a stored state that does not open.")

    seq, head = 0, chain.START
    state: states.State | None = None
    for seq, row in enumerate(events, 1):
        event_id, stored_as, commitment, digest, payload = row[:5]
        try:
            if stored_as != seq:
                raise _Broken("was removed.")
            if seq > subject.seq:
                raise _Broken("was added: it lies beyond the trail's head.")
            if (head := chain.link_written(head, row[5:], commitment)) != digest:
                raise _Broken("was changed: its hash does not follow from its header and the event before it.")
            if cipher:
                box = Event.objects.only("payload").get(id=event_id).payload if payload is None else payload
                state = _after(state, cipher, box, event_place(row[_TRAIL], seq), commitment)
            if seq == stored_seq and (state is None or state.encoded != stored):
                raise _Broken("rebuilds a state that differs from the stored one.")
        except _Broken as broken:
            return fault(seq, str(broken), event_id)
    if seq < max(subject.seq, stored_seq):
        return fault(seq + 1, "was removed: the trail was cut short.")
    if head != bytes(subject.head):
        return fault(seq, "is not the trail's head: the chain was written again.")
    if state and state.encoded != stored and not subject.catches_up_with(state.encoded):
        return fault(seq, "leaves a state that differs from the stored one.")
    return next((fault(*each) for each in subject.disagreements()), None) if cipher else None


def _cipher_of(subject: Subject) -> Cipher | None:
    """None if it was erased."""
    keyring = subject.keyring
    try:
        if keyring.is_context_erased and not keys.is_tombstone(subject, "context"):
            raise _Broken("has lost its transcript's key, and not by erasure.")
        if keyring.is_erased and not keys.is_tombstone(subject, "record"):
            raise _Broken("cannot be read: its key is gone, and no erasure left the trail as it now is.")
        if not keyring.is_context_erased:
            keyring.unwrap("context")
        return None if keyring.is_erased else keyring.cipher
    except Unreadable:
        raise _Broken("cannot be read: its keys were changed.") from None


def _after(
    state: states.State | None, cipher: Cipher, box: bytes | memoryview, place: str, commitment: bytes
) -> states.State | None:
    try:
        salted = cipher.decrypt(box, place)
        if chain.commit_to(salted) != commitment:
            raise _Broken("was changed: its payload is not the one that was committed to.")
        change = chain.read_change(salted)
        return states.replay(state and state.tree, [change]) if change else state
    except Unreadable:
        raise _Broken("was changed: its payload does not open.") from None
    except states.Diverged:
        raise _Broken("does not rebuild the state that it recorded.") from None
