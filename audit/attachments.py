"""Storing and reading the content of files."""

import hashlib
from collections.abc import Mapping
from uuid import UUID

from audit.cipher import Unreadable
from audit.models import Attachment, Keyring


def store(keyring: Keyring, contents: Mapping[UUID, bytes]) -> None:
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
