"""Setting channels up, and finding those that are on."""

import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet

from approvals.notifications.models import Channel, Medium
from audit import clock
from audit.encryption import keys
from audit.trails import Trail

SECRETS = ("password", "token", "secret")
_BELIEVED_SECONDS = 2.0
_none_until = 0.0


def switched_on() -> QuerySet[Channel]:
    channels = Channel.objects.filter(is_on=True).select_related("keyring")
    return channels if settings.AGENTFLOW_DEMO else channels.exclude(medium=Medium.DEMO)


def are_known_to_be_absent() -> bool:
    """Believed only briefly, so the very first channel starts that much later in other processes."""
    return time.monotonic() < _none_until


def note_presence(is_any: bool) -> None:
    global _none_until
    _none_until = 0.0 if is_any else time.monotonic() + _BELIEVED_SECONDS


@transaction.atomic
def save(channel: Channel, options: Mapping[str, Any], actor: str, *, is_on: bool = True) -> Channel:
    """Store a new or a changed channel. History gets its address and which secrets changed, but none of them."""
    if channel._state.adding:
        _give_keys(channel)
    else:
        channel = Channel.objects.select_for_update(no_key=True).get(id=channel.id)
    public, changed = public_part(channel.medium, options), changed_names(channel.options, options)
    channel.title = title_of(channel.medium, options)
    channel.options, channel.is_on, channel.quiet_until = dict(options), is_on, None
    channel.options_box = channel.cipher.write(channel.options, f"channel {channel.id}")
    trail = Trail(channel, clock.now())
    trail.append("channel.changed", actor=actor, about=channel.medium, data={**public, "on": is_on, "changed": changed})
    trail.save()
    note_presence(True)
    return channel


def public_part(medium: str, options: Mapping[str, Any]) -> dict[str, Any]:
    public = {name: value for name, value in options.items() if name not in SECRETS}
    # A webhook's path may be a secret too.
    return public | {"url": urlsplit(options["url"]).netloc} if medium == Medium.WEBHOOK and options else public


def changed_names(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    return [name for name in new if new[name] != old.get(name, "")]


def title_of(medium: str, options: Mapping[str, Any]) -> str:
    return f"Webhook to {public_part(medium, options)['url']}" if medium == Medium.WEBHOOK else Medium(medium).label


@transaction.atomic
def provide_for_the_demo() -> None:
    if not Channel.objects.filter(medium=Medium.DEMO).exists():
        channel = Channel(medium=Medium.DEMO, title=Medium.DEMO.label)
        _give_keys(channel)
        Channel.objects.bulk_create([channel], ignore_conflicts=True)


def _give_keys(channel: Channel) -> None:
    channel.keyring = keys.new_keyring(channel.id)
    channel.keyring.save(force_insert=True)
