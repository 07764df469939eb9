"""Reading the policy, and storing its next version."""

import functools
import uuid
from dataclasses import dataclass

from approvals.rules.document import Document
from approvals.rules.models import POLICY_ID, Policy
from audit import clock
from audit.database import repeating
from audit.encryption import keys
from audit.models import Event, Keyring
from audit.trails import Trail

SAVED = "policy.saved"


@dataclass(frozen=True)
class Version:
    number: int
    document: Document
    stamp: uuid.UUID | None = None


_last_seen: Version | None = None


def last_seen() -> Version:
    """Costs no query and may be stale, so whatever rests on it must be guarded by its stamp."""
    return _last_seen or _blank()


def forget() -> None:
    global _last_seen
    _last_seen = None


def current() -> Version:
    global _last_seen
    number, stamp = next(iter(repeating.fetch("SELECT version, stamp FROM rules_policy")), (0, None))
    if (version := last_seen()).stamp != stamp:
        version = _last_seen = Version(number, numbered(number).document, stamp)
    return version


def numbered(number: int) -> Version:
    """Raises `Event.DoesNotExist`."""
    if not number:
        return _blank()
    event = Event.objects.get(trail=POLICY_ID, kind=SAVED, about=str(number))
    stored = event.read(Keyring.objects.get(id=POLICY_ID).cipher).data["document"]
    return Version(number, Document.model_validate(stored))


def lock() -> Trail[Policy]:
    """Until the caller's transaction ends."""
    if not Policy.objects.exists():
        Keyring.objects.bulk_create([keys.new_keyring(POLICY_ID)], ignore_conflicts=True)
        Policy.objects.bulk_create([Policy(id=POLICY_ID, keyring_id=POLICY_ID, title="Rules")], ignore_conflicts=True)
    policy = Policy.objects.select_for_update(of=["self"], no_key=True).select_related("keyring").get()
    return Trail(policy, clock.now())


def store(trail: Trail[Policy], document: Document, actor: str, approval: uuid.UUID | None = None) -> None:
    policy = trail.subject
    policy.version, policy.stamp = policy.version + 1, uuid.uuid4()
    trail.append(SAVED, actor=actor, about=str(policy.version), ref=approval, data={"document": document.plain()})


@functools.cache
def _blank() -> Version:
    return Version(0, Document.model_construct())
