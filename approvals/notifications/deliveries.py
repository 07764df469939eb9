"""A delivery's life: claimed under a lease, attempted under no lock, and then sent, put off or failed."""

import logging
import uuid
from datetime import timedelta
from uuid import UUID

from django.db import transaction
from django.db.models import Q, QuerySet

from approvals.notifications import channels
from approvals.notifications.models import ALERTS, RAISED, Channel, Delivery, State
from audit import clock
from audit.clock import Now
from audit.database.outages import DATABASE_LOST
from audit.trails import Trail
from audit.wire import Undelivered

logger = logging.getLogger(__name__)

LEASE = timedelta(minutes=2)
BACKOFF = [timedelta(seconds=seconds) for seconds in (5, 30, 120, 600, 1800, 3600, 7200, 14_400, 28_800)]


def due(*, only_alerts: bool = False) -> QuerySet[Delivery]:
    ready = channels.switched_on().filter(Q(quiet_until=None) | Q(quiet_until__lte=Now()))
    # An update waits until it is known whether the message that it replaces was posted.
    unposted = Delivery.objects.filter(Q(obligation__isnull=False) | Q(what=RAISED), state=State.PENDING)
    pending = Delivery.objects.filter(state=State.PENDING, due_at__lte=Now(), channel__in=ready)
    pending = pending.filter(what__in=ALERTS) if only_alerts else pending
    return pending.filter(Q(replaces=None) | ~Q(replaces__in=unposted))


def in_trouble() -> QuerySet[Delivery]:
    """Those that have failed for good, and those whose last attempt failed."""
    return Delivery.objects.exclude(error="").filter(channel__in=channels.switched_on())


def deliver_next(channel_id: UUID, *, only_alerts: bool = False) -> bool:
    """False if nothing is due."""
    # Here, so that a scheduler with no channel never loads the mail libraries.
    from approvals.notifications import sending

    if (delivery := claim(channel_id, only_alerts=only_alerts)) is None:
        return False
    try:
        was_sent = sending.attempt(delivery)
    except Undelivered as failure:
        _miss(delivery, failure)
    except DATABASE_LOST:
        raise
    except Exception as error:
        logger.exception("Delivery %s could not be made.", delivery.id)
        _miss(delivery, Undelivered(f"It raised {type(error).__name__}: see the scheduler's log."))
    else:
        kept = {"posted": delivery.posted, "words_box": delivery.words_box}
        _finish(delivery, state=State.SENT if was_sent else State.SKIPPED, error="", **kept)
    return True


@transaction.atomic
def claim(channel_id: UUID, *, only_alerts: bool = False) -> Delivery | None:
    oldest_first = due(only_alerts=only_alerts).filter(channel_id=channel_id).order_by("due_at")
    if delivery := oldest_first.select_for_update(skip_locked=True, no_key=True, of=["self"]).first():
        delivery.lease, delivery.due_at, delivery.attempts = uuid.uuid4(), clock.now() + LEASE, delivery.attempts + 1
        delivery.save(update_fields=["lease", "due_at", "attempts"])
    return delivery


def _miss(delivery: Delivery, failure: Undelivered) -> None:
    now = clock.now()
    if failure.pause:
        Channel.objects.filter(id=delivery.channel_id).update(quiet_until=now + failure.pause)
    if failure.is_final or delivery.attempts > len(BACKOFF):
        _finish(delivery, state=State.FAILED, error=str(failure))
    else:
        _finish(
            delivery, due_at=now + max(BACKOFF[delivery.attempts - 1], failure.pause or timedelta()), error=str(failure)
        )


def _finish(delivery: Delivery, **changes: object) -> None:
    Delivery.objects.filter(id=delivery.id, lease=delivery.lease).update(lease=None, **changes)


@transaction.atomic
def retry(channel_id: UUID, actor: str) -> int:
    """Start a channel's failed deliveries afresh, except those being attempted now. Gives how many."""
    channel, now = Channel.objects.select_for_update(no_key=True).get(id=channel_id), clock.now()
    failed = in_trouble().filter(channel=channel, lease=None)
    if count := failed.update(state=State.PENDING, due_at=now, attempts=0, error=""):
        channel.quiet_until = None
        trail = Trail(channel, now)
        trail.append("channel.retried", actor=actor, about=channel.medium, data={"messages": count})
        trail.save()
    return count


@transaction.atomic
def dismiss(channel_id: UUID, actor: str) -> int:
    """Give up a channel's failed deliveries for good, except those being attempted now. Gives how many."""
    channel = Channel.objects.select_for_update(no_key=True).get(id=channel_id)
    if count := in_trouble().filter(channel=channel, lease=None).update(state=State.SKIPPED, error=""):
        trail = Trail(channel, clock.now())
        trail.append("channel.dismissed", actor=actor, about=channel.medium, data={"messages": count})
        trail.save()
    return count
