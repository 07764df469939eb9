"""Where a request comes from. Forwarded headers have been applied by then, if the proxy that sent them is trusted."""

import ipaddress
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from django.http import HttpRequest

UNKNOWN = "0.0.0.0"


def client_address(request: "HttpRequest") -> str:
    """Always an IP address, whatever a header held."""
    return str(_parsed(request.META.get("REMOTE_ADDR", "")))


def network_of(address: str) -> str:
    """What a limit counts by. One IPv6 customer has a whole /64 to choose from."""
    parsed = _parsed(address)
    return str(parsed) if parsed.version == 4 else str(ipaddress.ip_network((parsed, 64), strict=False))


def is_loopback(url: str) -> bool:
    """Whether it leads only to the machine on which it is opened."""
    host = urlsplit(url).hostname or ""
    return host == "localhost" or _parsed(host).is_loopback


def _parsed(address: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    try:
        parsed = ipaddress.ip_address(address.partition("%")[0])
    except ValueError:
        return ipaddress.IPv4Address(UNKNOWN)
    return getattr(parsed, "ipv4_mapped", None) or parsed
