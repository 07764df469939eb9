"""The admin's list of where callers may have messages sent."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from django.db import transaction

from agentflow.interfaces.callbacks.models import AllowedAddress
from audit import clock, journals

NOT_ALLOWED = "This address is not on the list of callback addresses, which an admin keeps"
_PLAIN = re.compile(r"[!-~]{1,2000}")
# Of the whole, since `urlsplit` takes the host of `name[::1]` from its brackets, and `http.client` does not.
_HOST_AND_PORT = re.compile(r"([a-z0-9_.-]+|\[[0-9a-f:.]+\])(:[0-9]*)?")
_PORTS = {"http": 80, "https": 443}
# Mapped addresses, and NAT64's. Both lead to the IPv4 address in their last four bytes.
_CARRYING_IPV4 = (ipaddress.ip_network("::ffff:0:0/96"), ipaddress.ip_network("64:ff9b::/96"))


class Place(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}{'' if self.port == _PORTS[self.scheme] else f':{self.port}'}{self.path}"


def read(url: str) -> Place:
    """Raises ValueError for any address that two programs might read in two ways."""
    with suppress(ValueError):
        parts = urlsplit(url)
        segments = re.split(r"[/\\;]", unquote(unquote(parts.path)))
        is_plain = _PLAIN.fullmatch(url) and not {"\\", "#"} & set(url)
        is_host = _HOST_AND_PORT.fullmatch(parts.netloc.lower()) and parts.port != 0
        if is_plain and is_host and parts.scheme in _PORTS and not {".", ".."} & set(segments):
            return Place(parts.scheme, parts.hostname or "", parts.port or _PORTS[parts.scheme], parts.path.rstrip("/"))
    raise ValueError("Must be an address such as https://agent.example.com/hooks, with no user name and no ..")


def entry_for(url: str) -> AllowedAddress | None:
    """Raises ValueError too."""
    place = read(url)
    for entry in AllowedAddress.objects.order_by("-is_internal"):
        allowed = read(entry.address)
        if allowed[:3] == place[:3] and f"{place.path}/".startswith(f"{allowed.path}/"):
            return entry
    return None


def may_reach(entry: AllowedAddress, found: str) -> bool:
    """Whoever owns an allowed name could point it inside this network, or at a cloud's metadata service."""
    address = ipaddress.ip_address(found)
    if any(address in network for network in _CARRYING_IPV4):
        address = ipaddress.IPv4Address(address.packed[-4:])
    if address.is_link_local or address.is_multicast or address.is_unspecified:
        return False
    return address.is_global or entry.is_internal


@transaction.atomic
def allow(typed: str, actor: str, *, is_internal: bool = False) -> AllowedAddress:
    """Raises ValueError."""
    if "*" in typed or "?" in typed:
        raise ValueError("Give one host, with no * and no ?. Every address below it is allowed too")
    place = read(typed.strip())
    with suppress(ValueError):
        is_internal = is_internal or place.host == "localhost" or not ipaddress.ip_address(place.host).is_global
    entry = AllowedAddress(address=str(place), is_internal=is_internal, allowed_by=actor, allowed_at=clock.now())
    entry.save()
    data = {"address": entry.address, "is_internal": is_internal}
    journals.record(journals.INSTALLATION, "callback.allowed", actor=actor, about=place.host, data=data)
    return entry


@transaction.atomic
def remove(address: str, actor: str) -> bool:
    if entry := next((each for each in AllowedAddress.objects.all() if each.address == address), None):
        entry.delete()
        data = {"address": address}
        journals.record(journals.INSTALLATION, "callback.removed", actor=actor, about=read(address).host, data=data)
    return entry is not None
