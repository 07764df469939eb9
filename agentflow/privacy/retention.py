"""Ordering the erasure of what has outlived its retention period. Long-term memory has periods of its own."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from typing import Any
from uuid import UUID

from django.db.models import Q, QuerySet

from agentflow.engine.models import Run
from agentflow.privacy import families, locks, ordering, periods, planning, restoring
from agentflow.privacy.errors import Changed
from agentflow.privacy.families import Family, workflow_of
from agentflow.privacy.models import DUE, Erasure, Part, Periods, Target
from agentflow.privacy.obstacles import Obstacles, can_be_retried
from agentflow.privacy.planning import Plan
from audit import clock
from audit.models import SYSTEM

BATCH = 25


def sweep() -> Iterator[Erasure | None]:
    """Go once through all that is old enough, a batch each time that the caller comes back. None if it all stays."""
    for each in Periods.objects.order_by("workflow"):
        name, now = each.workflow, clock.now()
        if days := each.keep_days:
            reason = f"Runs of {name} are kept for {periods.in_days(days)}."
            yield from _in_batches(periods.old_runs(name, days, now), _plan_runs, name, reason)
            yield from _in_batches(periods.old_obligations(name, days, now), _plan_obligations, name, reason)
            yield from _in_batches(periods.old_logs(name, days, now), _plan_logs, name, reason)
        if days := each.transcript_days:
            reason = f"The context of a run of {name} is kept for {periods.in_days(days)}."
            yield from _in_batches(periods.old_transcripts(name, days, now), _plan_transcripts, name, reason)


def _in_batches(
    old: QuerySet[Any], make_plan: Callable[[list[UUID]], Plan], workflow: str, reason: str
) -> Iterator[Erasure | None]:
    """By a cursor, so that what must stay never keeps the rest from its turn."""
    in_order = later = old.order_by("created_at", "id").values_list("created_at", "id")
    while batch := list(later[:BATCH]):
        at, last = batch[-1]
        later = in_order.filter(Q(created_at__gt=at) | Q(id__gt=last), created_at__gte=at)
        yield _order(partial(make_plan, [each for _, each in batch]), workflow, reason)


def _order(make_plan: Callable[[], Plan], workflow: str, reason: str) -> Erasure | None:
    # What has changed meanwhile comes up again in the next sweep.
    with suppress(Changed), locks.one_at_a_time():
        if (plan := ordering.locked(make_plan)).targets and not restoring.may_have_forgotten():
            erasure = Erasure(title=f"Erasure by the retention period of {workflow}", ordered_by=SYSTEM)
            return ordering.record(erasure, plan, DUE, {"reason": reason})
    return None


def _plan_runs(run_ids: list[UUID]) -> Plan:
    found, plan = families.of(run_ids), Plan()
    obstacles = Obstacles(found)
    for family in found:
        due = _due(family, obstacles)
        if due and not obstacles.to_runs(family, due):
            plan.runs += due
            plan.families.append(family)
    planning.add_lifted_holds(plan)
    return plan


def _plan_transcripts(run_ids: list[UUID]) -> Plan:
    """Each goes by its own workflow's period. A minimum period is for the record, of which they are no part."""
    found, plan = families.of(run_ids), Plan()
    obstacles = Obstacles(found)
    taken = Target.objects.filter(part=Part.TRANSCRIPT, subject__in=run_ids).values_list("subject", flat=True)
    left = set(run_ids) - set(taken)
    for family in found:
        runs = [run for run in family.members.values() if run.id in left and not run.erased_at]
        due = [run for run in runs if _is_past(run.updated_at, _of(obstacles, run.workflow).transcript_days, obstacles)]
        if due and not (obstacles.live_work(family, []) or obstacles.hold_on(family)):
            plan.transcripts += due
            plan.families.append(family)
    return plan


def _plan_obligations(ids: list[UUID]) -> Plan:
    plan, obstacles = Plan(), Obstacles([])
    for each in planning.unerased_obligations().filter(id__in=ids):
        is_old = _is_past(each.settled_at, _of(obstacles, each.asked_by).keep_days, obstacles)
        if is_old and not obstacles.to_obligation(each):
            plan.obligations.append(each)
    planning.add_lifted_holds(plan)
    return plan


def _plan_logs(ids: list[UUID]) -> Plan:
    obstacles, logs = Obstacles([]), planning.unerased_logs().filter(id__in=ids).order_by("id")
    ends = ((each, each.created_at + timedelta(days=1)) for each in logs)
    return Plan(
        logs=[each.id for each, end in ends if _is_past(end, _of(obstacles, each.asked_by).keep_days, obstacles)]
    )


def _due(family: Family, obstacles: Obstacles) -> list[Run]:
    """A run goes with all that came of it, once each is old enough: by its own workflow's period, or its elder's."""
    days: dict[UUID, int | None] = {}
    with_own, too_young = [], []
    for run in family.members.values():
        own, elder = _of(obstacles, workflow_of(run)).keep_days, family.elder(run)
        kept = days[run.id] = own or (days[elder.id] if elder else None)
        if own:
            with_own.append(run)
        is_over = run.is_finished or not can_be_retried(family, run)
        if not run.erased_at and not (is_over and _is_past(run.updated_at, kept, obstacles)):
            too_young.append(run)
    waiting = {run.id for run in family.above(too_young)}
    return [run for run in family.below(run for run in with_own if run.id not in waiting) if not run.erased_at]


def _of(obstacles: Obstacles, workflow: str) -> Periods:
    """As they are under the lock, which may not be as they were when the sweep began."""
    return obstacles.periods.get(workflow) or Periods()


def _is_past(since: datetime | None, days: int | None, obstacles: Obstacles) -> bool:
    return since is not None and days is not None and since + timedelta(days=days) <= obstacles.now
