"""One attempt at one delivery: whether it still should go, what it says now, and handing it to its channel."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from django.db import connection

from approvals.notifications import alerts, contacts, letters, mail, recipients, slack, webhooks, wording
from approvals.notifications.models import ALERTS, RAISED, Channel, Delivery, Medium
from approvals.notifications.wording import Message
from audit import clock
from audit.access import Account, as_it_is_now
from audit.wire import Undelivered

Send = Callable[[], object]
_NO_BUTTONS = "To approve or reject here, turn that on under Notifications in agentflow."


class NoAddress(Undelivered):
    """Whoever asks for a test has no address on that channel."""


def attempt(delivery: Delivery) -> bool:
    """False if it is no longer to be sent. Raises `Undelivered`."""
    if (send := _prepare(delivery)) is None:
        return False
    # A server that hangs must not keep one of the pool's connections.
    connection.close()
    send()
    return True


def try_out(channel: Channel, admin: Account) -> None:
    """Send a test at once, to the admin who asks. Raises `Undelivered`."""
    delivery = Delivery(channel=channel, what="test", created_at=clock.now())
    if channel.medium == Medium.WEBHOOK:
        webhooks.send(delivery, {})
    elif to := contacts.of(admin).address_on(channel.medium):
        _send(delivery, Message("A test", "this channel works", wording.front_door()), to)
    else:
        needed = "Slack member id" if channel.medium == Medium.SLACK else "mail address"
        raise NoAddress(f"A test goes to you, so first set your own {needed}.")


def _prepare(delivery: Delivery) -> Send | None:
    obligation, channel = delivery.obligation, delivery.channel
    account = delivery.account and as_it_is_now(delivery.account)
    if delivery.what == "refusal":
        words = delivery.words
        return partial(_send, delivery, Message("Not recorded", words["why"], words["link"]), words["to"])
    if delivery.what == letters.WHAT:
        letter = letters.read(delivery) if account else None
        return partial(_send, delivery, *letter) if letter else None
    if delivery.what in ALERTS:
        return _prepare_alert(delivery, account) if alerts.is_news(delivery) else None
    if (earlier := delivery.replaces) and obligation:
        still_asks = (
            account
            and recipients.is_news(earlier, obligation)
            and recipients.concerns(account, obligation, earlier.what)
        )
        if still_asks or not earlier.posted:
            return None
        return partial(slack.replace, channel, wording.outcome(obligation, account, earlier.revision), earlier.posted)
    if obligation and not recipients.is_news(delivery, obligation):
        return None
    if obligation and channel.medium == Medium.WEBHOOK:
        return partial(webhooks.send, delivery, webhooks.describe(obligation))
    if not account or not (contact := contacts.of(account)).is_reached_by(channel.medium):
        return None
    if obligation and not recipients.concerns(account, obligation, delivery.what):
        return None
    message: Message | None
    if obligation:
        message = wording.about(obligation, delivery.what, account, contact.zone)
    elif delivery.what == "delegated":
        message = wording.standing_in(account, delivery.created_at, contact.zone)
    else:
        message = wording.digest(account)
    if message and message.decides and channel.medium == Medium.SLACK and not contacts.has_buttons(contact, channel):
        message = replace(message, decides=None, notes=[*message.notes, _NO_BUTTONS])
    return partial(_send, delivery, message, contact.address_on(channel.medium)) if message else None


def _prepare_alert(delivery: Delivery, account: Account | None) -> Send | None:
    medium = delivery.channel.medium
    if medium == Medium.WEBHOOK:
        return partial(webhooks.send, delivery, delivery.words)
    if not (account and alerts.concern(account) and (contact := contacts.of(account)).is_reached_by(medium)):
        return None
    message = wording.alert(delivery.words, is_raised=delivery.what == RAISED)
    return partial(_send, delivery, message, contact.address_on(medium))


def _send(delivery: Delivery, message: Message, to: str) -> None:
    if delivery.channel.medium == Medium.SLACK:
        delivery.posted = slack.post(delivery.channel, message, to)
    elif delivery.channel.medium == Medium.DEMO:
        mail.keep(delivery, message)
    else:
        mail.send(delivery, message, to)
