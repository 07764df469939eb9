"""How earlier requests for the same action were decided, those with the nearest arguments first."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from django.core.exceptions import EmptyResultSet
from django.db import connection
from django.db.models.expressions import RawSQL

from approvals import access, owners
from approvals.models import Decision, Kind, Obligation, Status
from audit import codec, editing
from audit.access import Account
from audit.database import rows
from audit.encryption.cipher import Unreadable

SHOWN = 3
# Arguments are encrypted, so the database cannot compare them: only a few are opened. Half are the latest, and half
# those whose titles, which are in the clear, share the most words with this one.
COMPARED = 40
_SEARCHED = 1_000
_WORDS = 12
_SEARCHED_SINCE = f"""coalesce((
    SELECT settled_at FROM approvals_obligation WHERE action = %s AND settled_at IS NOT NULL
    ORDER BY settled_at DESC OFFSET {_SEARCHED} LIMIT 1
), '-infinity')"""
_CANDIDATES = """
    WITH visible AS ({visible})
    SELECT ARRAY(
        (SELECT id FROM visible ORDER BY settled_at DESC LIMIT {half})
        UNION (SELECT id FROM visible ORDER BY {shared_words} DESC, settled_at DESC LIMIT {half})
    )
"""
_HAS_WORD = "(strpos(' ' || title || ' ', %s) > 0)::int"


@dataclass(frozen=True)
class Precedent:
    obligation: Obligation
    differing: list[str]
    """The names of the arguments that are not as in the present request."""


def to(obligation: Obligation, account: Account) -> list[Precedent]:
    if obligation.kind != Kind.APPROVAL or not obligation.action or not obligation.is_pending:
        return []
    visible = access.visible_to(account).filter(
        action=obligation.action,
        settled_at__gte=RawSQL(_SEARCHED_SINCE, [obligation.action]),
        status__in=[Status.APPROVED, Status.REJECTED, Status.RETURNED],
    )
    try:
        sql, values = visible.values("id", "title", "settled_at").query.sql_with_params()
    except EmptyResultSet:
        return []
    words = [f" {word} " for word in dict.fromkeys(obligation.title.split() or [""])][:_WORDS]
    shared_words = " + ".join([_HAS_WORD] * len(words))
    with connection.cursor() as cursor:
        cursor.execute(
            _CANDIDATES.format(visible=sql, shared_words=shared_words, half=COMPARED // 2), [*values, *words]
        )
        [ids] = cursor.fetchone()
    opened = rows.with_keyrings(Obligation, "approvals_obligation.id = ANY(%s::uuid[]) ORDER BY settled_at DESC", ids)
    readable = {each: found for each in opened if (found := _arguments(each)) is not None}
    present = obligation.request["arguments"] or {}
    nearest = sorted(readable, key=lambda each: -_nearness(present, readable[each]))[:SHOWN]
    votes = rows.where(Decision, "obligation_id = ANY(%s::uuid[]) ORDER BY id", [each.id for each in nearest])
    owners.note_mishaps(nearest)
    for each in nearest:
        its_own = (vote for vote in votes if vote.obligation_id == each.id)
        each.current_decisions = [vote for vote in its_own if vote.revision == each.revision]
        for vote in each.current_decisions:
            vote.obligation = each
    return [Precedent(each, editing.changed_names(present, readable[each])) for each in nearest]


def _arguments(obligation: Obligation) -> dict[str, Any] | None:
    """None if it is erased or damaged."""
    try:
        request = obligation.cipher.decrypt(obligation.request_box, obligation.request_place)
    except Unreadable:
        return None
    return codec.decode_member(request, "arguments") or {}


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
