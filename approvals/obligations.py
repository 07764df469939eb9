"""Opening an obligation, and the ways in which one ends without a decision."""

import hashlib
import secrets
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.db import transaction

from approvals import owners
from approvals.models import Kind, Obligation, Status
from audit import clock, codec, keys
from audit.models import SYSTEM
from audit.text import for_column
from audit.trails import Trail

REQUEST_FORMAT = 1
_OPENED = {
    Kind.APPROVAL: "obligation.opened",
    Kind.IN_DOUBT: "doubt.opened",
    Kind.UNDO_FAILED: "undo_failed.opened",
    Kind.REPEAT: "repeat.opened",
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that the page shows of an obligation, and so all that its digest covers."""

    kind: Kind = Kind.APPROVAL
    title: str
    asked_by: str
    started_by: str
    requested_by: str | None = None
    action: str | None = None
    action_version: int | None = None
    arguments: Mapping[str, Any] | None = None
    reversible: bool | None = None
    """Whether the call can be undone. None where that does not arise."""
    reviewers: Sequence[str] = ()
    barred: Sequence[str] = ()
    quorum: int = 1
    timeout: timedelta | None = None
    valid_for: timedelta | None = None
    evidence: Sequence[Mapping[str, Any]] = ()
    wording: Mapping[str, str] = field(default_factory=dict)


def open_for(trail: Trail[Any], request: Request) -> Obligation:
    """Open an obligation that belongs to the trail's subject, in the caller's transaction."""
    owner = trail.subject
    obligation = Obligation(keyring=owner.keyring, owner_kind=owner.subject_kind, owner_id=owner.id)
    _open(obligation, trail, request)
    return obligation


@transaction.atomic
def open_alone(request: Request) -> Obligation:
    """Open a free-standing obligation, with keys and a trail of its own."""
    obligation = Obligation(id=uuid.uuid4())
    obligation.keyring = keys.new_keyring(obligation.id)
    obligation.keyring.save(force_insert=True)
    trail = Trail(obligation, clock.now())
    _open(obligation, trail, request)
    trail.save()
    return obligation


def _open(obligation: Obligation, trail: Trail[Any], request: Request) -> None:
    obligation.kind = request.kind
    obligation.title = for_column(request.title)
    obligation.asked_by, obligation.started_by = request.asked_by, request.started_by
    obligation.action = request.action or ""
    obligation.reviewers, obligation.barred = list(request.reviewers), list(request.barred)
    obligation.quorum = request.quorum
    obligation.has_alert = any(block["block"] == "alert" for block in request.evidence)
    obligation.warnings = sum(block["block"] == "check" and not block["passed"] for block in request.evidence)
    obligation.created_at = trail.now
    obligation.deadline = trail.now + request.timeout if request.timeout else None
    shown = {
        "format": REQUEST_FORMAT,
        "salt": secrets.token_hex(16),
        "obligation": obligation.id,
        "revision": obligation.revision,
        "deadline": obligation.deadline,
        **vars(request),
    }
    encoded = codec.encode(shown)
    obligation.digest = hashlib.sha256(encoded).hexdigest()
    obligation.request_box = obligation.cipher.encrypt(encoded, obligation.request_place)
    obligation.save(force_insert=True)
    about = obligation.action if obligation.is_for_operators else " or ".join(request.reviewers)
    data = {"digest": obligation.digest, "request": shown}
    trail.append(_OPENED[request.kind], about=about, ref=obligation.id, data=data)


def settle(trail: Trail[Any], obligation: Obligation, status: Status, actor: str = SYSTEM) -> None:
    """End a locked, pending obligation, and let its owner react in the same commit."""
    obligation.status, obligation.settled_at = status, trail.now
    obligation.save(update_fields=["status", "settled_at"])
    trail.append(f"obligation.{status}", actor=actor, ref=obligation.id)
    if owner := owners.owner_of(obligation):
        owner.settled(trail, obligation)


def expire_if_late(trail: Trail[Any], obligation: Obligation) -> None:
    if obligation.is_pending and obligation.deadline is not None and obligation.deadline <= trail.now:
        settle(trail, obligation, Status.EXPIRED)


def expire(seen: Obligation) -> None:
    with owners.locked(seen) as (trail, obligation):
        expire_if_late(trail, obligation)


def overdue(now: datetime, limit: int) -> list[Obligation]:
    late = Obligation.objects.filter(status=Status.PENDING, deadline__lte=now)
    return list(late.only("owner_kind", "owner_id")[:limit])


def withdraw_approvals(trail: Trail[Any], actor: str) -> None:
    """Take back what the trail's locked subject has asked. Doubts stay: they are about what already happened."""
    asked = Obligation.objects.filter(owner_id=trail.subject.id, status=Status.PENDING).exclude(kind=Kind.IN_DOUBT)
    for obligation in asked.select_for_update(no_key=True).order_by("created_at", "id"):
        settle(trail, obligation, Status.WITHDRAWN, actor)
