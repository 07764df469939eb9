"""Where each person is reached, and how they have chosen to be told."""

from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.contrib.auth import get_user_model
from django.db import transaction
from django.utils import timezone

from approvals.notifications.models import Channel, Contact
from audit import clock, codec
from audit.access import Account
from audit.encryption import keys
from audit.models import SYSTEM, Event
from audit.trails import Trail


def of(account: Account) -> Contact:
    """Unsaved, with the defaults, for someone of whom nothing has been set."""
    contact = Contact.objects.filter(account_id=account.pk).first() or Contact(title=f"Reaching {account.username}")
    contact.account = account  # type: ignore[assignment]
    return contact


def set_addresses(account: Account, actor: str, *, address: str, slack_id: str) -> None:
    _change(account, "contact.changed", actor, {"address": address, "slack_id": slack_id})


def choose(account: Account, *, by_mail: bool, by_slack: bool, digest_hour: int | None, zone: str) -> None:
    choices = {"by_mail": by_mail, "by_slack": by_slack, "digest_hour": digest_hour, "zone": zone}
    _change(account, "contact.chose", account.username, choices)


def has_chosen(contact: Contact) -> bool:
    return Event.objects.filter(trail=contact.id, kind="contact.chose").exists()


def follow_browser(user: Account, **_: Any) -> None:
    """At each sign-in, until the person chooses a zone. UTC is also what a browser without scripts comes to."""
    zone = timezone.get_current_timezone_name()
    if zone != "UTC" and zone != (contact := of(user)).zone and not has_chosen(contact):
        _change(user, "contact.zoned", user.username, {"zone": zone})


def allow_buttons(account: Account, channel: Channel, member: str) -> None:
    """The person's own word that this member id is theirs. An empty one takes it back."""
    consent = _consent(channel, member) if member else ""
    _change(account, f"contact.buttons_{'on' if member else 'off'}", account.username, {"slack_consent": consent})


def withdraw_buttons(account: Account) -> None:
    """When the word may not have been the person's own."""
    if of(account).slack_consent:
        _change(account, "contact.buttons_withdrawn", SYSTEM, {"slack_consent": ""})


def has_buttons(contact: Contact, channel: Channel) -> bool:
    """So no admin can have another member, or another server, sent the buttons that decide as this person."""
    return bool(contact.slack_id) and contact.slack_consent == _consent(channel, contact.slack_id)


def _consent(channel: Channel, member: str) -> str:
    return keys.fingerprint(codec.encode(["slack consent", member, *map(channel.options.get, ("url", "token"))])).hex()


def next_digest(contact: Contact, now: datetime) -> datetime | None:
    if contact.digest_hour is None:
        return None
    zone = ZoneInfo(contact.zone)
    days = (now.astimezone(zone).date() + timedelta(days=ahead) for ahead in range(3))
    moments = (datetime.combine(day, time(contact.digest_hour), zone).astimezone(UTC) for day in days)
    return next(moment for moment in moments if moment > now)


@transaction.atomic
def _change(account: Account, kind: str, actor: str, values: dict[str, Any]) -> None:
    # The account's row, since the contact may have none yet.
    get_user_model().objects.select_for_update(no_key=True).get(pk=account.pk)
    contact, now = of(account), clock.now()
    if contact._state.adding:
        contact.keyring = keys.new_keyring(contact.id)
        contact.keyring.save(force_insert=True)
    for name, value in values.items():
        setattr(contact, name, value)
    if "digest_hour" in values:
        contact.digest_at = next_digest(contact, now)
    trail = Trail(contact, now)
    trail.append(kind, actor=actor, about=account.username, data=values)
    trail.save()
