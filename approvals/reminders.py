"""The scheduler's duties before a deadline: reminding, and escalating. Each is spent under the lock, so done once."""

from datetime import datetime

from django.db.models import QuerySet

from approvals import happenings, obligations, owners
from approvals.models import Obligation, Status
from audit.clock import Now


def due(column: str) -> QuerySet[Obligation]:
    """By `remind_at` or `escalate_at`."""
    return Obligation.objects.filter(status=Status.PENDING, **{f"{column}__lte": Now()}).order_by(column)


def remind(seen: Obligation) -> None:
    with owners.locked(seen) as (trail, obligation):
        obligations.expire_if_late(trail, obligation)
        if obligation.is_pending and _spend_reminder(obligation, trail.now):
            obligation.save(update_fields=["remind_at"])
            trail.append("obligation.reminded", about=" or ".join(obligation.reviewers), ref=obligation.id)
            happenings.announce(trail, obligation, "reminded")


def escalate(seen: Obligation) -> None:
    with owners.locked(seen) as (trail, obligation):
        obligations.expire_if_late(trail, obligation)
        if not obligation.is_pending or obligation.escalate_at is None or obligation.escalate_at > trail.now:
            return
        obligation.escalate_at, obligation.is_escalated, obligation.assignee = None, True, ""
        obligation.reviewers = obligation.widened(obligation.stage, obligation.reviewers)
        obligation.audience = list(dict.fromkeys([*obligation.audience, *obligation.reviewers]))
        # Everyone hears of the escalation, so a reminder that is due as well would only repeat it.
        _spend_reminder(obligation, trail.now)
        obligation.save(update_fields=["escalate_at", "is_escalated", "assignee", "reviewers", "audience", "remind_at"])
        trail.append("obligation.escalated", about=" or ".join(obligation.reviewers), ref=obligation.id)
        happenings.announce(trail, obligation, "escalated")


def _spend_reminder(obligation: Obligation, now: datetime) -> bool:
    if obligation.remind_at is None or obligation.remind_at > now:
        return False
    # From now, and not from when it was due, so that an outage is followed by one reminder.
    every = obligation.request.get("remind_after")
    obligation.remind_at = now + every if every else None
    return True
