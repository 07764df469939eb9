"""A mail to one person that concerns no request, such as an invitation. It goes whatever they chose to be told."""

from datetime import datetime

from approvals.notifications import channels, contacts
from approvals.notifications.models import Delivery, Medium
from approvals.notifications.wording import Message
from audit import clock
from audit.access import Account

WHAT = "letter"


def can_be_sent() -> bool:
    return channels.switched_on().filter(medium=Medium.MAIL).exists()


def address_of(account: Account) -> str:
    """Empty if the person has none, or mail is not set up."""
    return contacts.of(account).address_on(Medium.MAIL) if can_be_sent() else ""


def post(account: Account, to: str, message: Message, until: datetime) -> None:
    """Joins the caller's transaction. What has not gone by `until` never does."""
    channel, now = channels.switched_on().get(medium=Medium.MAIL), clock.now()
    delivery = Delivery(channel=channel, what=WHAT, account_id=account.pk, created_at=now, due_at=now)
    words = {"heading": message.heading, "title": message.title, "link": message.link, "notes": message.notes}
    delivery.keep({"to": to, "until": until, "message": words})
    delivery.save(force_insert=True)


def read(delivery: Delivery) -> tuple[Message, str] | None:
    words = delivery.words
    return (Message(**words["message"]), words["to"]) if clock.now() < words["until"] else None
