"""Retrying failed runs in bulk, a bounded number at a time."""

from dataclasses import dataclass
from uuid import UUID

from django.db.models import QuerySet

from agentflow.engine.models import Run
from agentflow.engine.repairs import retrying
from agentflow.engine.statuses import Status

MOST_AT_A_TIME = 500


@dataclass(frozen=True)
class Batch:
    retried: list[UUID]
    refused: dict[UUID, str]
    remaining: int = 0


def retry_chosen(runs: QuerySet[Run], run_ids: list[UUID], actor: str) -> Batch:
    """`runs` are those that the actor may see. Call it outside any transaction."""
    found = set(runs.filter(id__in=run_ids).values_list("id", flat=True))
    retried, refused = retrying.retry_each(found, actor)
    return Batch(retried, refused | {each: "There is no such run." for each in run_ids if each not in found})


def retry_matching(runs: QuerySet[Run], actor: str) -> Batch:
    """The longest failed first, so that runs which fail again at once do not keep the next batch from the others."""
    failed = runs.filter(status=Status.FAILED)
    total, due = failed.count(), list(failed.order_by("updated_at").values_list("id", flat=True)[:MOST_AT_A_TIME])
    return Batch(*retrying.retry_each(due, actor), remaining=max(total - len(due), 0))
