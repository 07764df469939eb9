"""The witness: a folder outside the database that remembers what the database could be made to forget."""

import errno
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.conf import settings

from audit.seals import lines


def folder() -> Path:
    path: Path = settings.AUDIT_WITNESS
    return path


def note(kind: str, **fields: Any) -> None:
    """Append ids and times, never users' data. Raises `OSError` if it is not on the disk."""
    lines.append(folder() / f"{kind}.jsonl", fields)


def notes(kind: str) -> Iterator[dict[str, Any]]:
    return lines.read(folder() / f"{kind}.jsonl")


def identity() -> str:
    """Equal for all processes that share the folder, on whichever host. Raises `OSError` if it cannot be written to."""
    if not next(notes("identity"), None):
        note("identity", id=os.urandom(6).hex())
    if not os.access(folder(), os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return str(next(notes("identity")).get("id"))
