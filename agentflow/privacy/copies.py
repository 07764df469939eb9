"""What erasures and legal holds repeat of their events, for `audit verify` to compare."""

from collections.abc import Iterator

from django.db.models import Case, F, When

from agentflow.privacy.models import APPLIED, DUE, ORDERED, REAPPLIED, TRANSCRIPT_ERASED, Erasure, Hold, Target
from audit.models import TOMBSTONE, Event, Keyring
from audit.verification.copies import Copy

_ITS_TRAIL, _ITSELF = ("trail", F("trail")), ("id", F("id"))
_AFTER_ANY_TOMBSTONE = bytes([TOMBSTONE[0] + 1])


def copies() -> Iterator[Copy]:
    events, erasures, holds = Event.objects, Erasure.objects, Hold.objects
    who = Case(When(kind=REAPPLIED, then="about"), default="actor")
    yield Copy(
        "erasure",
        events.filter(kind__in=[ORDERED, DUE, REAPPLIED]).values_list(*_ITS_TRAIL, who),
        erasures.values_list(*_ITSELF, "ordered_by"),
    )
    yield Copy(
        "time of the erasure",
        events.filter(kind__in=[ORDERED, DUE]).values_list(*_ITS_TRAIL, "at"),
        erasures.values_list(*_ITSELF, "ordered_at"),
        allows_more_rows=True,
    )
    yield Copy(
        "erasure of",
        events.filter(kind__in=[APPLIED, TRANSCRIPT_ERASED]).values_list(*_ITS_TRAIL, "ref", "actor"),
        Target.objects.values_list("subject", F("subject"), "erasure_id", "erasure__ordered_by"),
        allows_more_rows=True,
    )
    for kind, purpose in ((APPLIED, "record"), (TRANSCRIPT_ERASED, "context")):
        yield Copy(
            "key of",
            events.filter(kind=kind).values_list(*_ITS_TRAIL),
            Keyring.objects.filter(**{f"{purpose}__lt": _AFTER_ANY_TOMBSTONE}).values_list(*_ITSELF),
            allows_more_rows=True,
        )
    yield Copy(
        "legal hold",
        events.filter(kind="hold.placed").values_list(*_ITS_TRAIL, "actor", "at"),
        holds.values_list(*_ITSELF, "placed_by", "placed_at"),
    )
    yield Copy(
        "lifting of the legal hold",
        events.filter(kind="hold.lifted").values_list(*_ITS_TRAIL, "at"),
        holds.exclude(lifted_at=None).values_list(*_ITSELF, "lifted_at"),
    )
