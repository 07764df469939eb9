"""What is wrong with a schedule, and what mends it. It runs none of the author's code, so any process can ask."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from agentflow.engine import presence
from agentflow.engine.statuses import Status
from agentflow.schedules import access
from agentflow.schedules.models import Schedule, existing
from audit import clock
from audit.models import SYSTEM

_LATE_AFTER = timedelta(minutes=1)


@dataclass(frozen=True)
class Trouble:
    """It holds nothing of the input, so it can go out in an alert. `schedule.get_absolute_url()` is where to act."""

    schedule: Schedule
    kind: str
    """stopped, skipped, late, no_right, no_workflow, other_version or failed."""
    cause: str
    remedy: str


def troubles(schedules: Sequence[Schedule] | None = None) -> list[Trouble]:
    """Of all schedules, by default. One that a person has paused has none."""
    listed = [each for each in (existing() if schedules is None else schedules) if each.paused_by in ("", SYSTEM)]
    if not listed:
        return []
    # Having no live worker at all is a trouble of its own, and not each schedule's.
    now, workers = clock.now(), presence.live(presence.WORKER)
    newest = presence.newest_versions(workers) if workers else None
    lapsed = access.without_the_right(each.requested_by for each in listed)
    return [Trouble(each, *found) for each in listed for found in _of(each, now, newest, lapsed)]


def _of(
    schedule: Schedule, now: datetime, newest: Mapping[str, int] | None, lapsed: set[str]
) -> Iterator[tuple[str, str, str]]:
    workflow = schedule.workflow
    if schedule.paused_by:
        yield "stopped", schedule.mishap or "It was paused.", "Resume it, and it runs at your request."
        return
    if schedule.mishap:
        yield "skipped", schedule.mishap, "Run it now if that work is still wanted, or dismiss this."
    if schedule.next_at and now - schedule.next_at > _LATE_AFTER:
        cause = f"It was due on {schedule.times.written(schedule.next_at)}, and has not started."
        yield "late", cause, "Start a scheduler, or read the log of the one that runs."
    if schedule.requested_by in lapsed:
        cause = f"{schedule.requested_by} may no longer start runs by a schedule, so it will stop when it is next due."
        yield "no_right", cause, "Edit and save it, and it runs at your request."
    if newest is not None and workflow not in newest:
        cause = f"No live worker has the workflow {workflow}, so its runs wait."
        yield "no_workflow", cause, "Deploy that workflow, or remove the schedule."
    elif newest is not None and newest[workflow] != schedule.version:
        cause = f"It starts version {schedule.version} of {workflow}, and the workers' newest is {newest[workflow]}."
        yield "other_version", cause, "Edit and save it, which checks its input against that version."
    if (last := schedule.runs.only("status", "step").first()) and last.status == Status.FAILED:
        yield "failed", f"Its last run, {str(last.id)[:8]}, failed at {last.step}.", "Retry or cancel that run."
