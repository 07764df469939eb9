"""Recording what belongs to no run: sign-ins, exports, and changes to people, tokens and keys."""

import uuid
from collections.abc import Mapping
from typing import Any, NamedTuple

from django.db import transaction

from audit import clock
from audit.access import Account
from audit.encryption import keys
from audit.models import SYSTEM, Event, Journal, Keyring
from audit.text import for_column
from audit.trails import Trail


class Name(NamedTuple):
    id: uuid.UUID
    title: str


INSTALLATION = Name(uuid.uuid5(keys.INSTALLATION, "journal"), "This installation")


def of(account: Account) -> Name:
    """Each account has its own, so that people never queue behind one another."""
    return Name(uuid.uuid5(INSTALLATION.id, f"account {account.pk}"), f"The account {account.get_username()}")


def record(
    name: Name,
    kind: str,
    *,
    actor: str = SYSTEM,
    about: str = "",
    ref: uuid.UUID | None = None,
    data: Mapping[str, Any] | None = None,
) -> Event:
    """Joins the caller's transaction. Lock journals last of all, and the installation's after an account's."""
    with transaction.atomic():
        trail = Trail(_locked(name), clock.now())
        trail.append(kind, actor=actor, about=for_column(about), ref=ref, data=data)
        trail.save()
    return trail.events[0]


def read(name: Name, kind: str) -> list[Any]:
    """The data of a journal's events of one kind, oldest first."""
    events = list(Event.objects.filter(trail=name.id, kind=kind).order_by("seq"))
    cipher = Keyring.objects.get(id=name.id).cipher if events else None
    return [event.read(cipher).data for event in events if cipher]


def _locked(name: Name) -> Journal:
    found = Journal.objects.select_for_update(no_key=True, of=["self"]).select_related("keyring").filter(id=name.id)
    if journal := found.first():
        return journal
    Keyring.objects.bulk_create([keys.new_keyring(name.id)], ignore_conflicts=True)
    Journal.objects.bulk_create([Journal(id=name.id, keyring_id=name.id, title=name.title)], ignore_conflicts=True)
    return found.get()
