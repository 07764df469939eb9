"""A schedule that bears a data subject's label goes with that subject's erasure, or it would bring the data back."""

from collections.abc import Sequence
from contextlib import suppress
from uuid import UUID

from agentflow.schedules import changing
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import existing
from audit.encryption.cipher import Unreadable


def labels() -> dict[UUID, dict[str, str]]:
    found = {}
    for schedule in existing():
        with suppress(Unreadable):
            found[schedule.id] = Input.of(schedule).labels
    return found


def erase(ids: Sequence[UUID], actor: str, erasure_id: UUID) -> None:
    for schedule_id in ids:
        with suppress(changing.Refused), changing.locked(schedule_id) as trail:
            changing.empty(trail)
            trail.append("schedule.erased", actor=actor, about=trail.subject.name, ref=erasure_id)
