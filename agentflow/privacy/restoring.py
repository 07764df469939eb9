"""Applying again the erasures that the witness remembers, and that a restored database has forgotten."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from uuid import UUID

from agentflow.engine import controls
from agentflow.engine.models import Run
from agentflow.engine.statuses import FINISHED
from agentflow.engine.transition import IllegalTransition
from agentflow.memory.models import Entry
from agentflow.outside.models import CallLog
from agentflow.privacy import families, holds, locks, notes, ordering, planning
from agentflow.privacy.families import Family, among
from agentflow.privacy.models import REAPPLIED, Erasure, Hold, Part, Progress, Target
from agentflow.privacy.obstacles import Obstacles
from approvals import obligations, owners
from approvals.models import Obligation, Status
from audit import clock, labelled
from audit.models import SYSTEM
from audit.seals import witnessing
from audit.seals.tree import BrokenSeal

_LOOKED_UP_AT_ONCE = 1000
_MAY_HAVE_FORGOTTEN = (
    "This database does not agree with its witness, as after a restore, so it may have forgotten legal holds and "
    "periods. Check them before you erase. No retention period erases anything until the two agree."
)


def may_have_forgotten() -> bool:
    """A hold, or a longer period, that is newer than a backup is not in it."""
    try:
        return _disagrees()
    except OSError:
        return True


def warning() -> str | None:
    """For an admin. A witness that cannot be read is reported by sealing, and stops any erasure."""
    with suppress(OSError):
        if _disagrees():
            return _MAY_HAVE_FORGOTTEN
    return None


def _disagrees() -> bool:
    try:
        return witnessing.left_behind() is not None
    except BrokenSeal:
        return True


def reorder_the_forgotten() -> int:
    """Gives how many there were."""
    forgotten: set[UUID] = set()
    noted = notes.ids()
    while some := set(islice(noted, _LOOKED_UP_AT_ONCE)):
        forgotten |= some - set(Erasure.objects.filter(id__in=some).values_list("id", flat=True))
    return sum(_reorder(note) for note in notes.read(forgotten)) if forgotten else 0


def note_the_unnoted() -> None:
    """An erasure is noted by whichever process carries it out, whose folder may not be the scheduler's."""
    unnoted = set(Erasure.objects.filter(is_noted=True).values_list("id", flat=True))
    # A witness that cannot be written to is reported by sealing, and must not hold up what has been noted.
    with suppress(OSError):
        unnoted.difference_update(notes.ids())
        for erasure in Erasure.objects.filter(id__in=among(unnoted)).select_related("keyring").order_by("ordered_at"):
            notes.write(erasure)


def _reorder(note: notes.Note) -> bool:
    """No hold or minimum period counts: none stood in its way when it was ordered."""
    erasure = note.erasure
    with locks.one_at_a_time():
        if Erasure.objects.filter(id=erasure.id).exists():
            return False
        erasure.is_noted = True
        ordering.begin(erasure, clock.now(), REAPPLIED, SYSTEM, erasure.ordered_by, note.terms)
        for part, ids in note.targets.items():
            present = set(_present(part, ids))
            progress = Progress.STOPPING if part in (Part.RUN, Part.OBLIGATION) else Progress.DUE
            targets = [Target(erasure=erasure, part=part, subject=each, progress=progress) for each in ids]
            Target.objects.bulk_create((each for each in targets if each.subject in present), batch_size=1000)
        if erasure.fingerprint and note.terms["erased"].get("schedules"):
            labelled.erase(planning.schedules_with(bytes(erasure.fingerprint)), erasure.ordered_by, erasure.id)
        for hold in Hold.objects.filter(id__in=note.targets.get(Part.HOLD, []), lifted_at=None):
            holds.lift(hold.id, "It had been lifted before the database was restored.", SYSTEM)
    return True


def _present(part: Part, ids: list[UUID]) -> Iterable[UUID]:
    if part == Part.MEMORIES:
        return Entry.objects.filter(run__in=among(ids)).values_list("run", flat=True)
    rows = {
        Part.RUN: Run.objects.filter(erased_at=None),
        # One that is live again needs its transcript, which expires anew after it has ended.
        Part.TRANSCRIPT: Run.objects.filter(status__in=FINISHED),
        Part.OBLIGATION: Obligation.objects.all(),
        Part.HOLD: Hold.objects.all(),
        Part.LOG: CallLog.objects.all(),
    }
    return rows[part].filter(id__in=among(ids)).values_list("id", flat=True)


def stop_the_revived(erasure: Erasure) -> None:
    """All that it takes had ended. What the backup shows as live is cancelled, or it would do its work twice."""
    stopping = erasure.targets.filter(progress=Progress.STOPPING)
    for target in stopping.filter(part=Part.OBLIGATION):
        with owners.locked(Obligation.objects.get(id=target.subject)) as (trail, obligation):
            if obligation.is_pending:
                obligations.settle(trail, obligation, Status.WITHDRAWN)
        stopping.filter(id=target.id).update(progress=Progress.DUE)
    run_ids = set(stopping.filter(part=Part.RUN).values_list("subject", flat=True))
    for family in families.of(run_ids) if run_ids else ():
        for run in family.members.values():
            if not run.is_finished:
                with suppress(IllegalTransition):
                    controls.cancel(run.id, SYSTEM)
        _mark_once_still(erasure, family, run_ids)


def _mark_once_still(erasure: Erasure, seen: Family, run_ids: set[UUID]) -> None:
    """A call in flight becomes a doubt, for which this waits like any erasure."""
    with locks.one_at_a_time():
        families.lock(families.in_lock_order(seen.members.values()))
        [family] = families.of([seen.top.id])
        doomed = family.below(run for run in family.members.values() if run.id in run_ids)
        if family.members.keys() != seen.members.keys() or Obstacles([family]).live_work(family, doomed):
            return
        ordering.mark(run for run in doomed if not run.erased_at)
        stopping = erasure.targets.filter(progress=Progress.STOPPING)
        stopping.filter(subject__in=among(run.id for run in doomed)).update(progress=Progress.DUE)
        # It may have gone on for a while since the restore, and have had children.
        newer = families.in_lock_order(run for run in doomed if run.id not in run_ids and not run.erased_at)
        Target.objects.bulk_create(Target(erasure=erasure, part=Part.RUN, subject=each) for each in newer)
