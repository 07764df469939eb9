"""An admin's change to a channel or to a person's addresses: at once, or through the inbox if a second must agree."""

from collections.abc import Mapping
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.db import transaction

from approvals.models import Obligation, Status
from approvals.notifications import channels, contacts
from approvals.notifications.models import Channel, Contact, Medium, Proposal
from approvals.rules import changes, versions
from audit.access import Account

_CHANNEL, _ADDRESSES = "change-channel", "change-addresses"
_LABELS = {"address": "Mail address", "slack_id": "Slack member id", "url": "Address"}


def register() -> None:
    changes.others.update({_CHANNEL: _settle_channel, _ADDRESSES: _settle_addresses})


def need_a_second_admin() -> bool:
    return versions.current().document.second_admin


@transaction.atomic
def set_channel(channel: Channel, options: Mapping[str, Any], admin: Account, *, is_on: bool) -> Channel | Obligation:
    """Gives the request, if it must wait. Switching a channel off never does: its secret may have leaked."""
    stored, was_on = _standing(channel)
    changed = channels.changed_names(stored, options)
    if not need_a_second_admin() or not (changed or (is_on and not was_on)):
        return channels.save(channel, options, admin.username, is_on=is_on)
    old, new = (channels.public_part(channel.medium, each) for each in (stored, options))
    rows: list[list[Any]] = [
        [
            _LABELS.get(name, name.capitalize()),
            old.get(name, "Not shown" if stored.get(name) else ""),
            _shown(name, old, new),
        ]
        for name in changed
    ]
    rows += [["On", was_on, is_on]] if was_on != is_on else []
    change = {"channel": channel.id, "medium": channel.medium, **new, "on": is_on}
    title = f"{'Change' if channel.seq else 'Set up'} a channel: {channels.title_of(channel.medium, options)}"
    request = changes.propose(admin, _CHANNEL, title, change, rows)
    box = request.cipher.write({"was": [stored, was_on], "now": options}, f"proposal {request.id}")
    Proposal.objects.create(obligation=request, options_box=box)
    return request


def set_addresses(person: Account, admin: Account, *, address: str, slack_id: str) -> Obligation | None:
    """Gives the request, if it must wait. Taking a Slack id away never does."""
    old, new = _addresses(person), {"address": address, "slack_id": slack_id}
    rows = [[_LABELS[name], old[name], new[name]] for name in new if old[name] != new[name]]
    if not need_a_second_admin() or new in (old, old | {"slack_id": ""}):
        contacts.set_addresses(person, admin.username, **new)
        return None
    change = {"account": person.username, "was": old, "now": new}
    return changes.propose(admin, _ADDRESSES, f"Change where {person.username} is reached", change, rows)


def _shown(name: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> Any:
    if name in channels.SECRETS:
        return "A new one, which is not shown"
    return f"{new[name]}, at another path" if old.get(name) == new[name] else new[name]


def _standing(channel: Channel) -> tuple[dict[str, Any], bool]:
    return (channel.options, channel.is_on) if channel.seq else ({}, False)


def _addresses(person: Account) -> dict[str, str]:
    contact = contacts.of(person)
    return {"address": contact.address_on(Medium.MAIL), "slack_id": contact.slack_id}


def _settle_channel(request: Obligation) -> bool:
    proposal = Proposal.objects.get(obligation=request)
    box = proposal.options_box
    proposal.delete()
    if request.status != Status.APPROVED:
        return False
    change, options = request.request["arguments"], request.cipher.read(box, f"proposal {request.id}")
    channel = _locked_channel(change["channel"], change["medium"])
    if list(_standing(channel)) != options["was"]:
        return False
    channels.save(channel, options["now"], request.started_by, is_on=change["on"])
    return True


def _locked_channel(channel_id: UUID, medium: str) -> Channel:
    """There is one of each medium but webhooks, and it may have been set up meanwhile."""
    same = Channel.objects.select_for_update(no_key=True).filter(medium=medium)
    same = same.filter(id=channel_id) if medium == Medium.WEBHOOK else same
    return same.first() or Channel(id=channel_id, medium=medium)


def _settle_addresses(request: Obligation) -> bool:
    change = request.request["arguments"]
    person, member = get_user_model().objects.get(username=change["account"]), change["now"]["slack_id"]
    is_taken = member and Contact.objects.filter(slack_id=member).exclude(account_id=person.pk).exists()
    if request.status != Status.APPROVED or is_taken or _addresses(person) != change["was"]:
        return False
    contacts.set_addresses(person, request.started_by, **change["now"])
    return True
