"""Starting a schedule's runs. The run and the schedule's next time commit together, under the schedule's lock."""

import logging
from datetime import UTC, datetime, timedelta
from uuid import UUID

from django.db import IntegrityError, transaction
from django.db.models import Q

from agentflow.engine import starting
from agentflow.engine.models import Run
from agentflow.engine.statuses import UNFINISHED, Status
from agentflow.schedules import access, changing
from agentflow.schedules.changing import Refused
from agentflow.schedules.inputs import MOMENT_LABEL, NAME_LABEL, Input
from agentflow.schedules.models import Schedule, existing
from agentflow.schedules.times import MOST_COUNTED
from audit import clock
from audit.access import Account
from audit.clock import Now
from audit.database.outages import DATABASE_LOST
from audit.encryption.cipher import Unreadable
from audit.models import SYSTEM, Event
from audit.trails import Trail

logger = logging.getLogger(__name__)

ON_TIME = timedelta(minutes=5)
"""A restart or a deploy misses nothing."""

_BY_HAND = "schedule.run_by_hand"
# A failed run waits for a person, perhaps for ever. One that lacks a migration goes on by itself.
_UNDER_WAY = Q(status__in=UNFINISHED) & (~Q(status=Status.FAILED) | Q(cause="no_migration"))


def key_of(schedule: Schedule, moment: datetime) -> str:
    """By name rather than id, so that it is the same if a restore lost the schedule, and it was made again."""
    return f"{schedule.actor}:{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def start_what_is_due() -> None:
    for schedule_id in list(existing().filter(next_at__lte=Now()).order_by("next_at").values_list("id", flat=True)):
        try:
            _take_turn(schedule_id)
        except DATABASE_LOST:
            raise
        except Exception:
            # One damaged row must not hold up the others.
            logger.exception("The scheduler could not start the schedule %s.", schedule_id)


@transaction.atomic
def _take_turn(schedule_id: UUID) -> None:
    due = existing().filter(id=schedule_id, next_at__lte=Now())
    if (schedule := due.select_for_update(no_key=True, of=["self"], skip_locked=True).first()) is None:
        return
    trail = Trail(schedule, clock.now())
    if access.without_the_right([schedule.requested_by]):
        schedule.paused_by = SYSTEM
        schedule.mishap = f"It was paused, because {schedule.requested_by} may no longer start runs by a schedule."
        trail.append("schedule.stopped", about=schedule.requested_by)
    else:
        schedule.mishap = " ".join(_start_latest(trail))
    schedule.go_on_from(trail.now)
    trail.save()


def _start_latest(trail: Trail[Schedule]) -> list[str]:
    """Gives what went amiss."""
    schedule, times, mishaps = trail.subject, trail.subject.times, []
    assert schedule.next_at is not None
    moment, missed = times.since(schedule.next_at, trail.now)
    is_too_late = not schedule.catches_up and trail.now - moment > ON_TIME
    if missed := missed + is_too_late:
        count = f"{MOST_COUNTED:,} or more times" if missed >= MOST_COUNTED else f"{missed:,} time{'s' * (missed > 1)}"
        trail.append("schedule.missed", about=count, data={"from": schedule.next_at, "count": missed})
        since = f"{'from' if missed > 1 else 'on'} {times.written(schedule.next_at)}"
        mishaps.append(f"It missed {count}, {since}, while no scheduler was at work.")
    if schedule.runs.filter(key=key_of(schedule, moment)).exists():
        trail.append("schedule.skipped", about=schedule.name, data={"for": moment, "why": "It was run by hand."})
    elif not is_too_late:
        try:
            run = _start(schedule, moment, schedule.requested_by, [])
            trail.append("schedule.started", about=schedule.name, ref=run.id, data={"for": moment})
        except Refused as refusal:
            trail.append("schedule.skipped", about=schedule.name, data={"for": moment, "why": str(refusal)})
            mishaps.append(f"It skipped {times.written(moment)}. {refusal}")
    return mishaps


def run_now(
    schedule_id: UUID, account: Account | None, *, moment: datetime | None = None, seen: int | None = None
) -> Run:
    """Paused or not. `moment` is one of its past times, whose run then has the key that it would have had.

    `seen` is the schedule's `seq` on the page that asks, so that a form which is sent twice starts one run.
    """
    with changing.locked(schedule_id) as trail:
        schedule, names = trail.subject, access.names_of(account)
        if seen is not None and Event.objects.filter(trail=schedule.id, seq__gt=seen, kind=_BY_HAND).exists():
            raise Refused("It has just been run by hand, so no other run was started.")
        if moment is not None and not (moment <= trail.now and schedule.times.includes(moment)):
            raise Refused(f"That is not one of this schedule's past times, which are: {schedule.times.in_words}.")
        moment = moment or trail.now.replace(microsecond=0)
        run = _start(schedule, moment, names[0], names)
        changing.record(trail, _BY_HAND, account, run.id, **{"for": moment})
        if not schedule.paused_by:
            schedule.mishap = ""
    return run


def _start(schedule: Schedule, moment: datetime, requested_by: str, also_barred: list[str]) -> Run:
    key = key_of(schedule, moment)
    if taken := Run.objects.filter(workflow=schedule.workflow, key=key).only("started_by").first():
        raise Refused(f"Run {str(taken.id)[:8]}, which {taken.started_by} started, already has the key of that time.")
    if not schedule.overlaps and (earlier := schedule.runs.filter(_UNDER_WAY).order_by().only("status")[:1]):
        raise Refused(f"Run {str(earlier[0].id)[:8]} had not finished, and this schedule's runs may not overlap.")
    try:
        given = Input.of(schedule)
    except Unreadable:
        raise Refused("Its stored input does not open. Give it again, and run `agentflow audit verify`.") from None
    labels = {**given.labels, NAME_LABEL: schedule.name, MOMENT_LABEL: schedule.times.local(moment).isoformat()}
    barred = list(dict.fromkeys([*schedule.barred, *also_barred]))
    run = Run(key=key, started_by=schedule.actor, requested_by=requested_by, barred=barred, labels=labels)
    try:
        with transaction.atomic():
            return starting.create(run, given.beginning(schedule))
    except IntegrityError:
        raise Refused("Another run has just taken the key of that time.") from None
