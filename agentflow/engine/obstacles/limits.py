"""Limits on workflows and actions: what the code declares, what operators choose, and how much room is left."""

from datetime import datetime, timedelta
from typing import Any, Literal

from django.db import transaction

from agentflow.engine.models import Passage, StoredLimit
from agentflow.engine.obstacles import stops
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import workflows
from agentflow.workflow.pacing import MOST, Limit
from audit import journals

Kind = Literal["workflow", "action"]


def declared() -> dict[tuple[str, str], Limit]:
    """By the newest code that this process has loaded."""
    found = {("workflow", name): each.limit for name, each in workflows.newest().items()}
    found |= {("action", name): each.limit for name, each in actions.newest().items()}
    return {place: limit for place, limit in found.items() if limit}


def listed() -> list[StoredLimit]:
    """Every limit that is declared or chosen. Those that no worker has met yet are unsaved."""
    rows = {(row.kind, row.name): row for row in StoredLimit.objects.all()}
    in_code = declared()
    for kind, names in (("workflow", workflows.newest()), ("action", actions.newest())):
        for name in names:
            row = rows.setdefault((kind, name), StoredLimit(kind=kind, name=name))
            row.declared = _stored(in_code.get((kind, name), Limit()))
    return [row for _, row in sorted(rows.items()) if row.declared or row.chosen is not None]


def in_force(row: StoredLimit) -> Limit:
    return read(row.declared if row.chosen is None else row.chosen)


def read(stored: dict[str, Any]) -> Limit:
    return Limit(
        concurrency=stored.get("concurrency"), rate=stored.get("rate"), per=timedelta(seconds=stored.get("per", 1))
    )


@transaction.atomic
def choose(kind: Kind, name: str, limit: Limit | None, actor: str) -> None:
    """Put a limit in place of the code's, or with None go back to that. An empty `Limit()` lifts the code's."""
    if limit is not None:
        stops.require_known(kind, name)
    elif not StoredLimit.objects.filter(kind=kind, name=name, chosen__isnull=False).exists():
        return
    row, chosen = lock(kind, name), None if limit is None else _stored(limit)
    if row.chosen != chosen:
        row.chosen, row.chosen_by = chosen, actor
        row.save()
        event, about = "limit.cleared" if limit is None else "limit.chosen", f"the {kind} {name}"
        journals.record(journals.INSTALLATION, event, actor=actor, about=about, data={"limit": str(in_force(row))})


def lock(kind: Kind, name: str, in_code: Limit | None = None) -> StoredLimit:
    found = StoredLimit.objects.select_for_update(no_key=True).filter(kind=kind, name=name)
    if (row := found.first()) is None:
        StoredLimit.objects.bulk_create([StoredLimit(kind=kind, name=name)], ignore_conflicts=True)
        row = found.get()
    if in_code is not None and row.declared != _stored(in_code):
        row.declared = _stored(in_code)
        row.save(update_fields=["declared"])
    return row


def room_in_rate(row: StoredLimit, now: datetime) -> int:
    limit = in_force(row)
    return limit.rate - row.passages.filter(at__gt=now - limit.per).count() if limit.rate else MOST


def note_passage(row: StoredLimit, now: datetime) -> None:
    if (limit := in_force(row)).rate:
        row.passages.filter(at__lte=now - limit.per).delete()
        Passage.objects.create(limit=row, at=now)


def _stored(limit: Limit) -> dict[str, Any]:
    if not limit:
        return {}
    return {"concurrency": limit.concurrency, "rate": limit.rate, "per": int(limit.per.total_seconds())}
