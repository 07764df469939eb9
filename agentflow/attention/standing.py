"""How many unfinished runs there are of each version of each workflow, and which of them no live worker can take."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from django.db.models import Count, QuerySet
from django.urls import reverse

from agentflow.attention.line import Halts, Kind, Line, Link, counted, rows_of, workflow_name
from agentflow.engine import presence
from agentflow.engine.models import Process, Run
from agentflow.engine.statuses import UNFINISHED, Status

_NEEDING_CODE = [Status.READY.value, Status.WAITING.value, Status.PAUSED.value]


class Standing(NamedTuple):
    workflow: str
    version: int
    status: str
    runs: int


def count() -> list[Standing]:
    """It reads an index of the unfinished alone."""
    unfinished = Run.objects.filter(status__in=UNFINISHED)
    return [Standing(*each) for each in unfinished.values_list("workflow", "version", "status").annotate(n=Count("*"))]


def runs_of(which: str) -> QuerySet[Run]:
    workflow, _, version = which.rpartition(":")
    if not (version.isascii() and version.isdecimal() and len(version) < 10):
        return Run.objects.none()
    return Run.objects.filter(status__in=_NEEDING_CODE, workflow=workflow, version=int(version))


def unattended(standing: Sequence[Standing], workers: Sequence[Process]) -> Iterator[Line]:
    """A worker with a later version takes a run too, to migrate it. With no worker at all, another line says so."""
    newest = presence.newest_versions(workers)
    left: defaultdict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for each in standing if workers else ():
        if each.status in _NEEDING_CODE and (each.workflow not in newest or newest[each.workflow] < each.version):
            left[each.workflow, each.version][each.status] = each.runs
    # A worker names only the workflows that it serves, so one with chosen queues may have the code all the same.
    are_queues_chosen = any(worker.queues for worker in workers)
    for (workflow, version), by_status in sorted(left.items()):
        kind = Kind.UNSERVED if are_queues_chosen and workflow not in newest else Kind.NO_CODE
        yield _line(kind, workflow, version, by_status)


def _line(kind: Kind, workflow: str, version: int, by_status: Counter[str]) -> Line:
    which, ready, total = f"{workflow}:{version}", by_status[Status.READY], by_status.total()
    runs = f"{counted(total, 'run', 'runs')} of {workflow_name(workflow)}"
    if kind == Kind.UNSERVED:
        headline = f"No live worker serves the queue of {runs}"
        remedy = "Start a worker that loads the workflow, and has it in AGENTFLOW_QUEUES or leaves that unset."
    else:
        headline = f"No live worker has the code for {runs}"
        remedy = "Start a worker whose AGENTFLOW_WORKFLOWS has that version or a later one, or cancel the runs."
    state = f"{counted(ready, 'is', 'are')} ready, and cannot go on" if ready else "None needs a worker just now"
    return Line(
        kind,
        headline,
        f"They are of version {version}. {state}. Nothing is lost.",
        remedy,
        (Link("See the workers", reverse("workers")), Link("See the runs", rows_of(kind, which))),
        which=which,
        count=total,
        halts=Halts.SOME if ready else Halts.NOTHING,
    )
