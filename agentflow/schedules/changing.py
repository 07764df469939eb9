"""Making, changing, pausing and removing schedules. Without an account, the actor is the installation's owner."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.db import IntegrityError, transaction

from agentflow.engine import starting
from agentflow.schedules import access
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import CHANGED, MADE, RESUMED, Schedule, existing
from agentflow.schedules.times import Times
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.requirements import is_name
from audit import clock, codec
from audit.access import Account, provenance
from audit.encryption import keys
from audit.encryption.cipher import Unreadable
from audit.sensitive import masks
from audit.trails import Trail

LONGEST_NAME = 60


class Refused(Exception):
    """The message is for whoever asked."""


@dataclass(frozen=True)
class Terms:
    """As they were typed."""

    cron: str
    zone: str
    overlaps: bool = False
    catches_up: bool = True
    input: Mapping[str, Any] | None = None
    """Like `labels`, None keeps what there is."""
    labels: Mapping[str, str] | None = None


def as_name(typed: str) -> str:
    return "-".join(typed.lower().split())


def make(name: str, workflow_name: str, terms: Terms, account: Account | None) -> Schedule:
    """Runs the author's validators, so call it outside any transaction. Raises InvalidInput."""
    if not is_name(name := as_name(name)) or len(name) > LONGEST_NAME:
        raise InvalidInput({"name": f"A name has up to {LONGEST_NAME} letters, digits, '_', '-' and '.'"})
    workflow, times = starting.find_workflow(workflow_name), Times.read(terms.cron, terms.zone)
    checked = Input.check(workflow, _unmasked({}, terms.input or {}, masks.Mask()), terms.labels or {})
    schedule = Schedule(name=name, title=f"Schedule {name}", workflow=workflow.name, barred=[])
    schedule.input_by = access.names_of(account)[0]
    try:
        with transaction.atomic():
            schedule.keyring = keys.new_keyring(schedule.id)
            schedule.keyring.save(force_insert=True)
            trail = Trail(schedule, clock.now())
            schedule.reached = trail.now
            _set(schedule, workflow, times, terms, checked)
            schedule.go_on_from(trail.now)
            _take_over(trail, MADE, account)
            trail.save()
    except IntegrityError:
        raise InvalidInput({"name": f"There is already a schedule named {name}"}) from None
    return schedule


def change(seen: Schedule, terms: Terms, account: Account | None) -> Schedule:
    """Moves it to the newest version that is loaded. Like `make`, it runs the author's code."""
    workflow, times = starting.find_workflow(seen.workflow), Times.read(terms.cron, terms.zone)
    checked, is_new = _input_after(seen, workflow, terms, account)
    with locked(seen.id) as trail:
        schedule = trail.subject
        if schedule.revision != seen.revision:
            raise Refused(f"{schedule.requested_by} has changed this schedule meanwhile. Look at it again.")
        if is_new:
            schedule.input_by = access.names_of(account)[0]
        _set(schedule, workflow, times, terms, checked)
        # Otherwise a time that is just due would be lost to a change of something else.
        if times != seen.times:
            schedule.go_on_from(trail.now)
        schedule.revision += 1
        _take_over(trail, CHANGED, account, new_input=is_new)
    return schedule


def _input_after(seen: Schedule, workflow: Workflow[Any], terms: Terms, account: Account | None) -> tuple[Input, bool]:
    """And whether it is this account's from now on."""
    may_read = access.may_read_input(account, seen)
    try:
        old = Input.of(seen)
    except Unreadable:
        if terms.input is None:
            raise InvalidInput({"input": "The stored input does not open. Give it again"}) from None
        return Input.check(workflow, _unmasked({}, terms.input, masks.Mask()), terms.labels or {}), True
    labels = old.labels if terms.labels is None else terms.labels
    if terms.input is not None:
        is_kept = may_read and masks.holds_a_mask(terms.input)
        kept = old.values_for(workflow, seen.version) if is_kept else {}
        return Input.check(workflow, _unmasked(kept, terms.input, old.mask), labels), True
    try:
        return Input.check(workflow, old.values_for(workflow, seen.version), labels), False
    except InvalidInput as error:
        # A validator may quote what it was given.
        unfit = f"What {seen.input_by} gave does not fit version {workflow.version}. Give a new input"
        told = {path: old.mask.text(why) for path, why in error.problems.items()}
        raise InvalidInput(told if may_read or "labels" in told else {"input": unfit}) from None


def _unmasked(kept: Mapping[str, Any], given: Mapping[str, Any], mask: masks.Mask) -> dict[str, Any]:
    """A field that was sent back as it was shown keeps its sensitive values."""
    values = dict(given)
    for name in filter(lambda name: masks.holds_a_mask(given[name]), given):
        if name not in kept or codec.plain(given[name]) != codec.plain(mask.hide(kept[name], (name,))):
            raise InvalidInput({f"input.{name}": f"Type the real value in place of each {masks.HIDDEN}"})
        values[name] = kept[name]
    return values


def _set(schedule: Schedule, workflow: Workflow[Any], times: Times, terms: Terms, checked: Input) -> None:
    schedule.version, schedule.cron, schedule.zone = workflow.version, times.cron, times.zone
    schedule.overlaps, schedule.catches_up = terms.overlaps, terms.catches_up
    checked.store_in(schedule)


def pause(schedule_id: UUID, account: Account | None) -> Schedule:
    with locked(schedule_id) as trail:
        schedule = trail.subject
        if not schedule.paused_by:
            schedule.paused_by, schedule.next_at = access.names_of(account)[0], None
            record(trail, "schedule.paused", account)
    return schedule


def resume(schedule_id: UUID, account: Account | None) -> Schedule:
    """The times that passed meanwhile are not made up for."""
    with locked(schedule_id) as trail:
        schedule = trail.subject
        if schedule.paused_by:
            schedule.paused_by = schedule.mishap = ""
            schedule.go_on_from(trail.now)
            _take_over(trail, RESUMED, account)
    return schedule


def dismiss(schedule_id: UUID, account: Account | None) -> Schedule:
    with locked(schedule_id) as trail:
        schedule = trail.subject
        if schedule.mishap:
            record(trail, "schedule.dismissed", account, mishap=schedule.mishap)
            schedule.mishap = ""
    return schedule


def remove(schedule_id: UUID, account: Account | None) -> Schedule:
    """Its runs go on."""
    with locked(schedule_id) as trail:
        empty(trail)
        record(trail, "schedule.removed", account)
    return trail.subject


def empty(trail: Trail[Schedule]) -> None:
    schedule = trail.subject
    schedule.removed_at, schedule.next_at, schedule.input_box, schedule.mishap = trail.now, None, None, ""


@contextmanager
def locked(schedule_id: UUID) -> Iterator[Trail[Schedule]]:
    """Commits what the block does to it. Without an event, nothing is written."""
    with transaction.atomic():
        if (schedule := existing().select_for_update(no_key=True, of=["self"]).filter(id=schedule_id).first()) is None:
            raise Refused("This schedule has been removed.")
        trail = Trail(schedule, clock.now())
        yield trail
        if trail.events:
            trail.save()


def record(trail: Trail[Schedule], kind: str, account: Account | None, ref: UUID | None = None, **data: Any) -> None:
    data |= provenance(account) if account else {}
    trail.append(kind, actor=access.names_of(account)[0], about=trail.subject.name, ref=ref, data=data)


def _take_over(trail: Trail[Schedule], kind: str, account: Account | None, **data: Any) -> None:
    schedule, names = trail.subject, access.names_of(account)
    schedule.requested_by, schedule.barred = names[0], list(dict.fromkeys([*schedule.barred, *names]))
    record(trail, kind, account, **schedule.terms, **data)
