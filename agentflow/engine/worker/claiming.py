"""Which ready runs this worker takes, in which order, and within their workflows' limits."""

from datetime import datetime, timedelta
from typing import NamedTuple
from uuid import UUID

from django.conf import settings
from django.db import transaction
from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from agentflow.engine import statements
from agentflow.engine.models import Run, StoredLimit
from agentflow.engine.obstacles import limits
from agentflow.engine.statuses import Status
from agentflow.engine.versions import catalog, deploys
from agentflow.workflow.pacing import MOST, Limit
from audit import clock
from audit.clock import Now

met: set[str] = set()
"""The workflows that this process has found to have a limit."""


class Offer(NamedTuple):
    run_id: UUID
    workflow: str = ""
    is_urgent: bool = False


class Suspect(Exception):
    """The run is ready, but has lost too many workers to be given this one."""

    def __init__(self, epoch: int) -> None:
        self.epoch = epoch


def claim(run_id: UUID, unless_lost: int | None) -> tuple[Run, datetime] | None:
    """With no limit on its workflow, it takes one statement. Raises `Suspect`, given `unless_lost`."""
    terms = run_id, settings.AGENTFLOW_LEASE, deploys.code(), unless_lost
    in_code = _declared()
    if claimed := statements.claim(*terms, unless_limited=list(in_code)):
        return claimed
    if (ready := statements.find_ready(run_id)) is None:
        return None
    if unless_lost is not None and ready.lost_workers >= unless_lost:
        raise Suspect(ready.epoch)
    if (seen := deploys.claimable().filter(id=run_id).only("workflow", "is_urgent").first()) is None:
        return None
    with transaction.atomic():
        met.add(seen.workflow)
        row = limits.lock("workflow", seen.workflow, in_code.get(seen.workflow, Limit()))
        now = clock.now()
        # The place that has just come free must not go to whichever message arrives first.
        if run_id not in _with_room(row, now, deploys.claimable(), MOST, only=seen):
            return None
        if (claimed := statements.claim(*terms, unless_limited=None)) and claimed[0].epoch == 1:
            limits.note_passage(row, now)
        return claimed


def overlooked(runs: QuerySet[Run], most: int, *, after: timedelta) -> list[Offer]:
    """Up to `most` of `runs`: the urgent first, and then each workflow's in turn."""
    since = runs.alias(since=Coalesce("not_before", "updated_at")).filter(since__lte=Now() - after)
    if not runs.order_by("ring_at").values("id")[:1]:
        return []
    limited, now = limited_workflows(), clock.now()
    ranked = []
    for name in catalog.served_names():
        line: QuerySet[Run] = since.filter(workflow=name)
        if name in limited:
            line = runs.filter(id__in=_with_room(limited[name], now, runs, most))
        for place, (run_id, is_urgent) in enumerate(_in_order(line).values_list("id", "is_urgent")[:most]):
            ranked.append((not is_urgent, place, Offer(run_id, name, is_urgent)))
    return [offer for *_, offer in sorted(ranked)[:most]]


def next_of(workflow: str, runs: QuerySet[Run]) -> list[Offer]:
    """Who takes the place that a run of a limited workflow has just left."""
    row = limited_workflows().get(workflow)
    found = runs.filter(id__in=_with_room(row, clock.now(), runs, 1) if row else [])
    return [Offer(*each) for each in found.values_list("id", "workflow", "is_urgent")]


def within_limits(runs: QuerySet[Run]) -> list[Run]:
    """All of `runs` that could be taken now."""
    limited = limited_workflows()
    allowed = [run_id for row in limited.values() for run_id in _with_room(row, clock.now(), runs, MOST)]
    return list(runs.filter(~Q(workflow__in=limited) | Q(id__in=allowed)))


def limited_workflows() -> dict[str, StoredLimit]:
    return {row.name: row for row in StoredLimit.objects.filter(kind="workflow") if limits.in_force(row)}


def _declared() -> dict[str, Limit]:
    return {name: limit for (kind, name), limit in limits.declared().items() if kind == "workflow"}


def _in_order(runs: QuerySet[Run]) -> QuerySet[Run]:
    return runs.filter(ring_at__isnull=False).order_by("-is_urgent", "ring_at")


def _with_room(row: StoredLimit, now: datetime, runs: QuerySet[Run], most: int, only: Run | None = None) -> list[UUID]:
    """The first of the workflow's `runs` that its limit lets a worker take. The rate counts only runs that begin."""
    line, concurrency = _in_order(runs.filter(workflow=row.name)), limits.in_force(row).concurrency
    if concurrency:
        most = min(most, concurrency - Run.objects.filter(status=Status.RUNNING, workflow=row.name).count())
    if most <= 0:
        return []
    if only is not None:
        if concurrency and not only.is_urgent and line.filter(is_urgent=True)[:most].count() == most:
            return []
        line = line.filter(id=only.id)
    beginning = min(max(limits.room_in_rate(row, now), 0), most)
    begun, new = line.filter(epoch__gt=0), line.filter(epoch=0)
    if beginning == most:
        return list(line.values_list("id", flat=True)[:most])
    return [*begun.values_list("id", flat=True)[:most], *new.values_list("id", flat=True)[:beginning]][:most]
