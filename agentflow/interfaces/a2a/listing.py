"""A caller's tasks, a page at a time."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from agentflow.accounts.models import Account
from agentflow.engine.models import Run
from agentflow.interfaces.a2a import messages, tasks
from agentflow.interfaces.problems import invalid
from agentflow.interfaces.rest import paging

_USUAL, _MOST = 50, 100


def page(account: Account, asked: Mapping[str, Any]) -> dict[str, Any]:
    """The one that changed last comes first."""
    if not 1 <= (size := asked.get("pageSize", _USUAL)) <= _MOST:
        raise invalid({"pageSize": f"Must be from 1 to {_MOST}"})
    found = tasks.of(account)
    if context := asked.get("contextId"):
        found = found.filter(received__context=messages.fingerprint_of(account, context))
    if after := asked.get("statusTimestampAfter"):
        found = found.filter(updated_at__gte=datetime.fromisoformat(after))
    if state := asked.get("status"):
        found = _in_state(found, state)
    shown, cursor = paging.some_rows(
        found, ["-updated_at", "-id"], paging.Paging(cursor=asked.get("pageToken", ""), limit=size)
    )
    options = {"history": asked.get("historyLength", 0), "artifacts": asked.get("includeArtifacts", False)}
    described = [tasks.describe(run, **options) for run in shown]
    return {"tasks": described, "nextPageToken": cursor or "", "pageSize": size, "totalSize": found.count()}


def _in_state(runs: QuerySet[Run], state: str) -> QuerySet[Run]:
    if statuses := [status for status, ended in tasks.ENDED.items() if ended == state]:
        return runs.filter(status__in=statuses)
    under_way = runs.exclude(status__in=tasks.ENDED).select_related(None).only("status", "stand", "seq")
    return runs.filter(id__in=[run.id for run in under_way if tasks.state_of(run) == state])
