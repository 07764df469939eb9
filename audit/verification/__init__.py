"""Checking that history is whole: against its seals, along each trail, and against the rows that repeat it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from django.db import connection, transaction

from audit import witnessing
from audit.checkpoints import Checkpoint
from audit.models import Event
from audit.tree import BrokenSeal
from audit.verification import copies, seals, trails
from audit.verification.faults import Fault, earliest

__all__ = ["Fault", "Tally", "copies", "verify"]

Progress = Callable[[str, int, int], None]
"""Is given what is being done, how many events it has been done for, and of how many."""


@dataclass
class Tally:
    trails: int = 0
    events: int = 0
    erased_trails: int = 0
    sealed: int = 0
    witnessed: int = 0
    """How many events the witness's checkpoint covers."""


def verify(on_progress: Progress = lambda *_: None, *, held: Iterable[Checkpoint] = ()) -> Tally:
    """Raise the earliest `Fault`. Reads one snapshot of the database, so it can run beside live work.

    The tree must have grown from the witness's checkpoint, and from each of `held`.
    """
    # Before the snapshot, which is then at least as new.
    try:
        witnessed = witnessing.latest()
    except BrokenSeal as error:
        raise Fault(str(error)) from None
    tally = Tally(witnessed=witnessed.size if witnessed else 0)
    with transaction.atomic(durable=True):
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        total = Event.objects.count()
        first = None
        try:
            tally.sealed = seals.check(witnessed, held, lambda done: on_progress("Checking seals", done, total))
        except Fault as fault:
            first = fault
        for subject, found in trails.check_each():
            first = earliest(first, found)
            tally.trails += subject.seq > 0
            tally.erased_trails += subject.keyring.is_erased
            tally.events += subject.seq
            on_progress("Checking trails", tally.events, total)
        if first or tally.events != total:
            first = earliest(first, trails.first_stray())
        if first := first or copies.first_fault():
            raise first
    return tally
