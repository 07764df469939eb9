"""What obligations, decisions and the policy repeat of their events, for `audit verify` to compare."""

from collections.abc import Iterator

from django.db.models import Case, Count, F, TextField, Value, When
from django.db.models.functions import Coalesce, Concat

from approvals.models import Choice, Decision, Obligation, Status
from approvals.obligations import OPENED
from approvals.rules.models import Policy
from approvals.rules.versions import SAVED
from audit.models import Event
from audit.verification.copies import Copy


def copies() -> Iterator[Copy]:
    events, obligations = Event.objects, Obligation.objects.annotate(trail=Coalesce("owner_id", "id"))
    opening = Case(*(When(kind=kind, then=Value(said)) for kind, said in OPENED.items()), output_field=TextField())
    yield Copy(
        "obligation",
        events.filter(kind__in=OPENED.values()).values_list("trail", "ref", "kind", "at"),
        obligations.values_list("trail", "id", opening, "created_at"),
    )
    yield Copy(
        "status of the obligation",
        events.filter(kind__in=[f"obligation.{each}" for each in Status]).values_list("trail", "ref", "kind", "at"),
        obligations.exclude(status=Status.PENDING).values_list(
            "trail", "id", Concat(Value("obligation."), "status", output_field=TextField()), "settled_at"
        ),
    )
    edits = events.filter(kind="obligation.edited").values("trail", "ref").annotate(revision=Count("id") + 1)
    yield Copy(
        "revision of the obligation",
        edits.values_list("trail", "ref", "revision"),
        obligations.exclude(revision=1).values_list("trail", "id", "revision"),
    )
    votes = [f"decision.{choice}{suffix}" for choice in Choice for suffix in ("", "_for")]
    suffix = Case(When(on_behalf_of="", then=Value("")), default=Value("_for"))
    yield Copy(
        "decision on the obligation",
        events.filter(kind__in=votes).values_list("trail", "ref", "kind", "at", "actor", "about"),
        Decision.objects.values_list(
            Coalesce("obligation__owner_id", F("obligation_id")),
            "obligation_id",
            Concat(Value("decision."), "choice", suffix, output_field=TextField()),
            *("at", "actor", "on_behalf_of"),
        ),
    )
    saves = events.filter(kind=SAVED).values("trail").annotate(version=Count("id"))
    yield Copy(
        "version of the rules",
        saves.values_list("trail", F("trail"), "version"),
        Policy.objects.exclude(version=0).values_list("id", F("id"), "version"),
    )
