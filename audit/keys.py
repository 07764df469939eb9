"""Making keys, and digests of business keys that must stay comparable across subjects."""

import functools
import hmac
import os
from uuid import UUID

from django.conf import settings

from audit.cipher import Cipher
from audit.models import Keyring

INSTALLATION = UUID(int=0)
"""The keyring that belongs to no subject. Opening it proves that the master key is the right one."""


def new_keyring(subject_id: UUID) -> Keyring:
    """An unsaved keyring."""
    master = Cipher(settings.AUDIT_MASTER_KEY)
    wrapped = {name: master.encrypt(os.urandom(32), f"key {subject_id} {name}") for name in ("record", "context")}
    return Keyring(id=subject_id, **wrapped)


@functools.cache
def installation_secret() -> bytes:
    """Raises `Unreadable` under the wrong master key."""
    keyring = Keyring.objects.filter(id=INSTALLATION).first()
    if keyring is None:
        Keyring.objects.bulk_create([new_keyring(INSTALLATION)], ignore_conflicts=True)
        keyring = Keyring.objects.get(id=INSTALLATION)
    return keyring.unwrap("record")


def fingerprint(content: bytes) -> bytes:
    """Equal for equal content, and not guessable from the database alone. It does not depend on any subject's key."""
    return hmac.digest(installation_secret(), content, "sha256")
