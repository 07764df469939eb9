"""An identity provider, as the environment describes it. It needs no Django."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from agentflow.accounts.addresses import is_loopback


@dataclass(frozen=True, kw_only=True)
class Provider:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    label: str
    scopes: tuple[str, ...]
    name_claim: str
    groups_claim: str | None
    """None if admins keep the groups."""
    groups: Mapping[str, frozenset[str]]
    """Each group, and the claim's values that give it. If empty, each value is a group."""
    roles_claim: str
    roles: Mapping[str, frozenset[str]]
    """The same for roles. If empty, admins keep them."""


def is_private_line(address: str) -> bool:
    """Whether nobody in between can read or change what goes there: it has TLS, or stays on this machine."""
    try:
        parts = urlsplit(address)
        if not parts.hostname or parts.port == 0 or parts.scheme not in ("http", "https"):
            return False
        return parts.scheme == "https" or is_loopback(address)
    except ValueError:
        return False
