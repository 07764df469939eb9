"""Making and destroying keys, and the secrets that belong to the whole installation."""

import functools
import hmac
import os
from typing import Literal
from uuid import UUID

from django.conf import settings

from audit.encryption.masters import MasterKey, Unusable
from audit.models import TOMBSTONE, Keyring, Subject

INSTALLATION = UUID(int=0)
"""The keyring that belongs to no subject. Opening it proves that the master key is the right one."""

Purpose = Literal["record", "context"]


class InstallationKeyMissing(Exception):
    def __init__(self) -> None:
        super().__init__(
            "The installation's own keys were deleted from the database: "
            f"restore the row {INSTALLATION} of audit_keyring from a backup."
        )


def new_keyring(subject_id: UUID) -> Keyring:
    """An unsaved keyring."""
    master, keyring = _master_in_use(), Keyring(id=subject_id)
    keyring.record, keyring.context = (master.wrap(os.urandom(32), keyring.place(use)) for use in ("record", "context"))
    return keyring


def _master_in_use() -> MasterKey:
    """Only during a rotation is there a choice, and then the database makes it for all processes."""
    held = settings.AUDIT_MASTER_KEYS.held()
    if not held:
        raise Unusable(f"There is no master key in {settings.AUDIT_MASTER_KEYS.source}.")
    own = Keyring.objects.filter(id=INSTALLATION).first() if len(held) > 1 else None
    return own.wrapper_of("record") if own else held[0]


@functools.cache
def _installation() -> dict[str, bytes]:
    keyring = Keyring.objects.filter(id=INSTALLATION).first()
    if keyring is None:
        # New ones would free every business key, and begin another log.
        if not Keyring.objects.exists():
            Keyring.objects.bulk_create([new_keyring(INSTALLATION)], ignore_conflicts=True)
        if (keyring := Keyring.objects.filter(id=INSTALLATION).first()) is None:
            raise InstallationKeyMissing
    return {purpose: keyring.unwrap(purpose) for purpose in ("record", "context")}


def installation_secret() -> bytes:
    """Raises `Unreadable` under the wrong master key."""
    return _installation()["record"]


def fingerprint(content: bytes) -> bytes:
    """Equal for equal content, and not guessable from the database alone. It does not depend on any subject's key."""
    return hmac.digest(installation_secret(), content, "sha256")


def derived(purpose: str) -> bytes:
    """A 32-byte secret for one use. It stays the same when the master key changes."""
    return hmac.digest(_installation()["context"], purpose.encode(), "sha256")


def destroy(subject: Subject, purpose: Purpose) -> None:
    """Put a tombstone in place of a key. The context's key goes with the record's.

    The caller holds the subject's lock, and has saved its last event: without a record key, no more can be appended.
    """
    purposes: list[Purpose] = ["record", "context"] if purpose == "record" else ["context"]
    tombstones = {each: _tombstone(subject, each) for each in purposes}
    Keyring.objects.filter(id=subject.keyring_id).update(**tombstones)
    subject.keyring = Keyring.objects.get(id=subject.keyring_id)


def is_tombstone(subject: Subject, purpose: Purpose) -> bool:
    """Whether `destroy` left what stands in place of the key, and not someone with only the database."""
    return hmac.compare_digest(bytes(getattr(subject.keyring, purpose)), _tombstone(subject, purpose))


def _tombstone(subject: Subject, purpose: Purpose) -> bytes:
    # It names the last event, since one that was added later would have no payload to give it away.
    last = f" {subject.seq} {bytes(subject.head).hex()}" if purpose == "record" else ""
    return TOMBSTONE + hmac.digest(derived("tombstones"), f"{subject.keyring_id} {purpose}{last}".encode(), "sha256")
