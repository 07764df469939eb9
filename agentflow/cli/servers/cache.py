"""Where downloaded servers are kept: one cache for all the homes of a user."""

import os
import time
from pathlib import Path

_MARKER = ".complete"
_EXTENSIONS = {"postgresql": "pgvector"}
_SECONDS_BETWEEN_TRIES = 24 * 3600


def cache_folder() -> Path:
    if chosen := os.environ.get("AGENTFLOW_CACHE"):
        return Path(chosen).expanduser().absolute()
    if os.geteuid() == 0:
        # Root runs PostgreSQL as another user, who could not reach programs under root's own folder.
        return Path("/var/cache/agentflow")
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser().absolute() / "agentflow"


def prefix(release: str) -> Path:
    """Where a release, such as `postgresql=18`, is installed."""
    return cache_folder() / release.replace("=", "-")


def is_complete(release: str) -> bool:
    """Whether its installation ran to the end, and in this very place: its own path is written into its programs."""
    try:
        return (prefix(release) / _MARKER).read_bytes() == bytes(prefix(release).resolve())
    except OSError:
        return False


def mark_complete(release: str) -> None:
    (prefix(release) / _MARKER).write_bytes(bytes(prefix(release).resolve()))


def extension_due(release: str) -> str | None:
    """The package to add to a complete release. The server works without it, so a failure is not repeated soon."""
    extension = _EXTENSIONS.get(release.partition("=")[0])
    if not extension or (prefix(release) / f".{extension}").exists() or not os.access(prefix(release), os.W_OK):
        return None
    failed = prefix(release) / f".{extension}-failed"
    return None if failed.exists() and time.time() - failed.stat().st_mtime < _SECONDS_BETWEEN_TRIES else extension


def mark_extension(release: str, extension: str, *, failed: bool) -> None:
    (prefix(release) / f".{extension}{'-failed' if failed else ''}").touch()
