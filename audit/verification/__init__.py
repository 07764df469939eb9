"""Checking that history is whole: against its seals, along each trail, and against the rows that repeat it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial, reduce

from audit.models import Event
from audit.seals import witnessing
from audit.seals.checkpoints import Checkpoint
from audit.seals.tree import BrokenSeal
from audit.verification import copies, seals, sharing, trails
from audit.verification.faults import Fault, earliest

__all__ = ["Fault", "Tally", "copies", "verify"]

_EVENTS_A_SHARE = 10_000
_WORTH_A_PROCESS = 50_000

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
    with sharing.snapshot():
        total = Event.objects.count()
        shares = trails.shares(total // _EVENTS_A_SHARE + 1)
        checks: list[Callable[[], trails.Checked]] = [
            _check_copies,
            *(partial(trails.check, share) for share in shares),
        ]
        with sharing.findings(checks, in_two_processes=total >= _WORTH_A_PROCESS) as findings:
            first, faults = None, {}
            try:
                tally.sealed = seals.check(witnessed, held, lambda done: on_progress("Checking seals", done, total))
            except Fault as fault:
                first = fault
            for index, found in findings:
                faults[index] = found.fault
                tally.trails += found.trails
                tally.erased_trails += found.erased_trails
                tally.events += found.events
                on_progress("Checking trails", tally.events, total)
        in_copies, *in_trails = (faults[index] for index in range(len(checks)))
        first = reduce(earliest, in_trails, first)
        if first or tally.events != total:
            first = earliest(first, trails.first_stray())
        if first := first or in_copies:
            raise first
    return tally


def _check_copies() -> trails.Checked:
    return trails.Checked(fault=copies.first_fault())
