"""Storing and reading the content of files."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any
from uuid import UUID

from audit.encryption.cipher import Unreadable
from audit.models import Attachment, Keyring

_REFERENCE = {"id", "name", "size", "sha256"}


def files_in(value: object) -> Iterator[Mapping[str, Any]]:
    """The references to files anywhere in a stored value."""
    if isinstance(value, Mapping) and value.keys() >= _REFERENCE and isinstance(value["id"], UUID):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from files_in(item)


def read_all(keyring: Keyring, value: object) -> dict[UUID, bytes]:
    """The content of each file in a value that is stored under this keyring, for a copy under another."""
    named = {file["id"]: file["sha256"] for file in files_in(value)}
    stored = Attachment.objects.filter(keyring=keyring, file_id__in=named).values_list("file_id", flat=True)
    return {file_id: read(keyring, file_id, named[file_id]) for file_id in stored}


def store(keyring: Keyring, contents: Mapping[UUID, bytes]) -> None:
    if not contents:
        return
    rows = [
        Attachment(keyring=keyring, file_id=file_id, content=keyring.cipher.encrypt(content, f"file {file_id}"))
        for file_id, content in contents.items()
    ]
    Attachment.objects.bulk_create(rows, ignore_conflicts=True)


def read(keyring: Keyring, file_id: UUID, sha256: str) -> bytes:
    """The content, proven to be what the reference (which history and digests cover) names."""
    row = Attachment.objects.filter(keyring=keyring, file_id=file_id).first()
    if row is None:
        raise Unreadable(f"The file {file_id} is not stored here.")
    content = keyring.cipher.decrypt(row.content, f"file {file_id}")
    if hashlib.sha256(content).hexdigest() != sha256:
        raise Unreadable(f"The file {file_id} is not the one that was stored.")
    return content
