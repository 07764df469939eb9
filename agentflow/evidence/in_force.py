"""The rules as they stood, from the events that saved them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import QuerySet

from agentflow.evidence import examining
from agentflow.evidence.examining import Damaged
from approvals.rules import models, versions
from approvals.rules.document import PARTS, Document
from audit import chain
from audit.models import Event


@dataclass(frozen=True)
class Policy:
    number: int
    saved: Event | None = None
    covering: dict[str, list[Any]] = field(default_factory=dict)
    """The `rules`, `totals` and `limits` that cover the action."""
    damage: str = ""


def saves() -> QuerySet[Event]:
    return Event.objects.filter(trail=models.POLICY_ID, kind=versions.SAVED).order_by("seq")


def policy(number: int, action: str) -> Policy:
    if not number:
        return Policy(0)
    saved = saves().filter(about=str(number)).first()
    subject = examining.subject_of(models.Policy.subject_kind, models.POLICY_ID)
    if saved is None or subject is None:
        return Policy(number, damage="The event that saved them is missing.")
    try:
        document = Document.model_validate(chain.read_payload(examining.payload_of(saved, subject)).data["document"])
    except Damaged as error:
        return Policy(number, damage=str(error))
    covering = {part: [each for each in getattr(document, part) if each.covers(action)] for part in PARTS}
    return Policy(number, saved, {part: entries for part, entries in covering.items() if entries})


def policy_at(moment: datetime, action: str) -> Policy:
    number = saves().filter(at__lte=moment).values_list("about", flat=True).last() or ""
    return policy(int(number) if number.isdecimal() else 0, action)
