"""Telling operators and webhooks that something needs attention, and later that it has cleared."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model

from approvals.notifications import channels, contacts, recipients
from approvals.notifications.models import CLEARED, RAISED, Delivery, Medium, State
from audit import clock
from audit.access import ROLE_PREFIX, Account, as_it_is_now

Words = Mapping[str, Any]
"""A webhook's `data`. People get its `headline`, `cause`, `remedy` and `url`."""


def post_raised(words: Words, admins_url: str = "") -> list[UUID]:
    """Joins the caller's transaction. With `admins_url`, admins who are no operators are told too, and led there."""
    roles = [ROLE_PREFIX + role for role in ("operator", *["admin"] * bool(admins_url))]
    near = get_user_model().objects.filter(groups__name__in=roles).distinct().order_by("pk")
    people = [contacts.of(account) for account in map(as_it_is_now, near) if account and concern(account)]
    now, posted = clock.now(), []
    for channel in channels.switched_on():
        reached = [each.account for each in people if each.is_reached_by(channel.medium)]
        for account in [None] if channel.medium == Medium.WEBHOOK else reached:
            delivery = Delivery(channel=channel, what=RAISED, account=account, created_at=now, due_at=now)
            delivery.keep(words if account is None or recipients.is_operator(account) else {**words, "url": admins_url})
            posted.append(delivery)
    return [each.id for each in Delivery.objects.bulk_create(posted)]


def post_cleared(raised: Sequence[UUID], words: Words) -> None:
    """To exactly those who were to be told of it, each after that message."""
    now, posted = clock.now(), []
    for first in Delivery.objects.filter(id__in=raised).select_related("channel__keyring"):
        delivery = Delivery(channel=first.channel, account_id=first.account_id, replaces=first)
        delivery.what, delivery.created_at, delivery.due_at = CLEARED, now, now
        # The demo keeps the mail in place of the words.
        delivery.keep({**words, "url": first.words.get("url") or first.words["link"]})
        posted.append(delivery)
    Delivery.objects.bulk_create(posted)


def concern(account: Account) -> bool:
    is_agent = account.has_perm("approvals.act_as_agent")
    return not is_agent and (recipients.is_operator(account) or recipients.is_admin(account))


def is_news(delivery: Delivery) -> bool:
    """A reader never hears of the end of an alert alone, nor of its beginning after its end."""
    if delivery.replaces:
        return delivery.replaces.state == State.SENT
    return not Delivery.objects.filter(replaces=delivery).exclude(state=State.PENDING).exists()
