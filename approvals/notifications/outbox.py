"""Filling the outbox: a notice in the commit of each happening, and later a delivery for each who should hear."""

import logging
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.db import connection, transaction
from django.db.models import Exists, OuterRef, Q

from approvals.models import Delegation, Obligation, Status
from approvals.notifications import channels, contacts, recipients
from approvals.notifications.models import RAISED, Channel, Contact, Delivery, Medium, Notice, State
from audit import clock
from audit.database.outages import DATABASE_LOST
from audit.trails import Trail

logger = logging.getLogger(__name__)

KEPT_FOR = timedelta(days=30)
_BATCH = 100
_NOTE = """
    INSERT INTO notifications_notice (obligation_id, what, revision, stage, at)
    SELECT %s, %s, %s, %s, %s WHERE %s OR EXISTS (SELECT FROM notifications_channel WHERE is_on AND medium <> 'demo')
"""


def note(trail: Trail[Any], obligation: Obligation, what: str, **_: Any) -> None:
    """All that a run or a decision pays for messages: one statement, or none where no channel is on."""
    if settings.AGENTFLOW_DEMO or not channels.are_known_to_be_absent():
        row: list[Any] = [obligation.id, what, obligation.revision, obligation.stage, trail.now]
        with connection.cursor() as cursor:
            cursor.execute(_NOTE, [*row, settings.AGENTFLOW_DEMO])
            channels.note_presence(cursor.rowcount > 0)


def address_notices(through: list[Channel]) -> None:
    """Turn the oldest notices into deliveries."""
    for notice_id in Notice.objects.order_by("id").values_list("id", flat=True)[:_BATCH]:
        with transaction.atomic():
            if notice := Notice.objects.select_for_update(skip_locked=True).filter(id=notice_id).first():
                _address_or_log(notice, through)
                notice.delete()


def _address_or_log(notice: Notice, through: list[Channel]) -> None:
    try:
        with transaction.atomic():
            _address(notice, through)
    except DATABASE_LOST:
        raise
    except Exception:
        # One damaged request must not hold up every message behind it.
        logger.exception("Nobody could be told of obligation %s.", notice.obligation_id)


def _address(notice: Notice, through: list[Channel]) -> None:
    obligation, what = notice.obligation, notice.what
    people = [contacts.of(account) for account in recipients.of(obligation, what)]
    people = [each for each in people if each.digest_hour is None or what not in recipients.ASKING]
    about = {"obligation": obligation, "revision": notice.revision, "stage": notice.stage}
    if what == "decidable":
        # It is news only to those who have joined.
        asked = Delivery.objects.filter(what__in=recipients.ASKING, **about).exclude(state=State.SKIPPED)
        told = set(asked.values_list("account", flat=True))
        people = [each for each in people if each.account_id not in told]
    Delivery.objects.bulk_create(
        Delivery(channel=channel, account_id=account_id, what=what, created_at=notice.at, due_at=notice.at, **about)
        for channel in through
        for account_id in _reached(channel, people)
    )
    if what in ("addressed", "settled"):
        update_messages(obligation, notice.at)


def _reached(channel: Channel, people: list[Contact]) -> list[int | None]:
    if channel.medium == Medium.WEBHOOK:
        return [None]
    return [each.account_id for each in people if each.is_reached_by(channel.medium)]


def update_messages(obligation: Obligation, now: datetime) -> None:
    """Have Slack's messages about it looked at again: also those in flight, which may land with their buttons."""
    asking = Delivery.objects.filter(obligation=obligation, channel__medium=Medium.SLACK, what__in=recipients.ASKING)
    Delivery.objects.bulk_create(
        Delivery(
            channel_id=each.channel_id,
            account_id=each.account_id,
            obligation=obligation,
            what="update",
            replaces=each,
            created_at=now,
            due_at=now,
        )
        for each in asking.filter(Q(state=State.SENT) | Q(state=State.PENDING, attempts__gt=0))
    )


def address_digests(through: list[Channel]) -> None:
    personal = [channel for channel in through if channel.medium != Medium.WEBHOOK]
    now = clock.now()
    for contact in Contact.objects.filter(digest_at__lte=now).select_related("account")[:_BATCH]:
        with transaction.atomic():
            unchanged = Contact.objects.filter(id=contact.id, digest_at=contact.digest_at)
            if unchanged.update(digest_at=contacts.next_digest(contact, now)):
                Delivery.objects.bulk_create(
                    Delivery(channel=channel, account_id=contact.account_id, what="digest", created_at=now, due_at=now)
                    for channel in personal
                    if contact.is_reached_by(channel.medium)
                )


def address_delegate(delegation: Delegation, **_: Any) -> None:
    """The requests that already wait were announced before the delegate could see them."""
    contact, at = contacts.of(delegation.delegate), delegation.starts_at
    Delivery.objects.bulk_create(
        Delivery(channel=channel, account_id=contact.account_id, what="delegated", created_at=at, due_at=at)
        for channel in channels.switched_on()
        if channel.medium != Medium.WEBHOOK and contact.is_reached_by(channel.medium)
    )


def forget_the_old() -> None:
    """A message about a pending request is kept, since it may yet have to be updated. So is an alert, until it ends."""
    before = clock.now() - KEPT_FOR
    old = Delivery.objects.filter(created_at__lt=before).exclude(obligation__status=Status.PENDING)
    ended = Delivery.objects.filter(replaces=OuterRef("id"), created_at__lt=before)
    old = old.filter(~Q(what=RAISED) | Exists(ended))
    Delivery.objects.filter(
        id__in=list(old.exclude(obligation__settled_at__gt=before).values_list("id", flat=True)[:5000])
    ).delete()
