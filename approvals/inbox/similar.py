"""How earlier requests for the same action were decided, those with the nearest arguments first."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.db.models import Case, Prefetch, TextField, Value, When, prefetch_related_objects
from django.db.models.functions import Concat

from approvals import access, owners
from approvals.models import Decision, Kind, Obligation, Status
from audit import editing
from audit.access import Account
from audit.cipher import Unreadable

SHOWN = 3
# Arguments are encrypted, so the database cannot compare them: only a few are opened. Half are the latest, and half
# those whose titles, which are in the clear, share the most words with this one.
COMPARED = 40
_SEARCHED = 10_000
_WORDS = 12


@dataclass(frozen=True)
class Precedent:
    obligation: Obligation
    differing: list[str]
    """The names of the arguments that are not as in the present request."""


def to(obligation: Obligation, account: Account) -> list[Precedent]:
    if obligation.kind != Kind.APPROVAL or not obligation.action or not obligation.is_pending:
        return []
    decided = Obligation.objects.filter(
        action=obligation.action,
        settled_at__isnull=False,
        status__in=[Status.APPROVED, Status.REJECTED, Status.RETURNED],
    )
    latest = decided.order_by("-settled_at").values("id")[:_SEARCHED]
    visible = access.visible_to(account).filter(id__in=latest)
    words = list(dict.fromkeys(obligation.title.split()))[:_WORDS]
    shared = sum((Case(When(spaced__contains=f" {word} ", then=1), default=0) for word in words), Value(0))
    titled = visible.alias(spaced=Concat(Value(" "), "title", Value(" "), output_field=TextField()), shared=shared)
    newest, alike = (
        rows.values("id")[: COMPARED // 2]
        for rows in (visible.order_by("-settled_at"), titled.order_by("-shared", "-settled_at"))
    )
    opened = Obligation.objects.filter(id__in=newest.union(alike)).select_related("keyring").order_by("-settled_at")
    readable = [each for each in opened if _is_readable(each)]
    present = _arguments(obligation)
    nearest = sorted(readable, key=lambda each: -_nearness(present, _arguments(each)))[:SHOWN]
    prefetch_related_objects(nearest, Prefetch("decisions", Decision.objects.order_by("id")))
    owners.note_mishaps(nearest)
    for each in nearest:
        each.current_decisions = [vote for vote in each.decisions.all() if vote.revision == each.revision]
    return [Precedent(each, editing.changed_names(present, _arguments(each))) for each in nearest]


def _arguments(obligation: Obligation) -> dict[str, Any]:
    return obligation.request["arguments"] or {}


def _is_readable(obligation: Obligation) -> bool:
    try:
        return bool(obligation.request)
    except Unreadable:
        return False


def _nearness(one: Any, other: Any) -> float:
    """From 0 to 1, which is equal."""
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        one, other = dict(enumerate(one)), dict(enumerate(other))
    if isinstance(one, dict) and isinstance(other, dict) and (one or other):
        shared = sum(_nearness(one[name], other[name]) for name in one.keys() & other.keys())
        return shared / len(one.keys() | other.keys())
    if all(type(each) in (int, float, Decimal) for each in (one, other)):
        a, b = Decimal(one), Decimal(other)
        if not (a.is_finite() and b.is_finite()):
            return 0.0
        return 1.0 if a == b else float(1 - abs(a - b) / (abs(a) + abs(b)))
    return float(one == other)
