"""Carrying out an erasure that has been ordered, a batch to a commit. Whoever comes next goes on where it stopped."""

import time
from collections.abc import Callable
from itertools import takewhile
from uuid import UUID

from django.db import transaction

from agentflow.privacy import notes, wiping
from agentflow.privacy.models import Erasure, Part, Progress, Target
from audit import clock
from audit.trails import Trail

BATCH = 25
_WIPE: dict[str, Callable[[Erasure, list[UUID]], list[UUID]]] = {
    Part.RUN: wiping.runs,
    Part.TRANSCRIPT: wiping.transcripts,
    Part.OBLIGATION: wiping.obligations,
    Part.MEMORIES: wiping.memories,
    Part.HOLD: wiping.holds,
    Part.LOG: wiping.logs,
}


class Unwitnessed(Exception):
    def __init__(self, error: OSError) -> None:
        super().__init__(
            f"The erasure is ordered, but nothing is destroyed until the witness can be written to ({error.strerror}). "
            "Mend the folder that AGENTFLOW_WITNESS names, and the scheduler finishes it."
        )


def finish(erasure_id: UUID, seconds: float = float("inf")) -> None:
    """Do what can be done in that time. Call it outside any transaction. Raises `Unwitnessed`."""
    stop_at, erasure = time.monotonic() + seconds, Erasure.objects.get(id=erasure_id)
    if not erasure.is_noted:
        # After the order has committed, or a note could erase what nobody ordered. A second copy does no harm.
        try:
            notes.write(erasure)
        except OSError as error:
            raise Unwitnessed(error) from None
        Erasure.objects.filter(id=erasure_id).update(is_noted=True)
    while _wipe_some(erasure_id) and time.monotonic() < stop_at:
        pass


@transaction.atomic
def _wipe_some(erasure_id: UUID) -> bool:
    """Whether there may be more to do now."""
    erasure = Erasure.objects.select_for_update(no_key=True).get(id=erasure_id)
    left = erasure.targets.exclude(progress=Progress.DONE)
    if due := list(left.filter(progress=Progress.DUE).order_by("id")[:BATCH]):
        batch = list(takewhile(lambda target: target.part == due[0].part, due))
        done = _WIPE[due[0].part](erasure, [target.subject for target in batch])
        Target.objects.filter(id__in=[each.id for each in batch if each.subject in done]).update(progress=Progress.DONE)
        return True
    if erasure.finished_at is None and not left.exists():
        trail = Trail(erasure, clock.now())
        erasure.finished_at = trail.now
        trail.append("erasure.finished")
        trail.save()
    return False
