"""Which software this process runs, for the events that record it."""

import functools
from importlib import metadata

from django.conf import settings


def running() -> dict[str, str]:
    """The version of `agentflow`, and the `release` of the whole deployment if it has been given a name."""
    named = {"agentflow": version(), "release": settings.AUDIT_RELEASE}
    return {name: text for name, text in named.items() if text}


@functools.cache
def version() -> str:
    try:
        return metadata.version("agentflow")
    except metadata.PackageNotFoundError:
        return ""
