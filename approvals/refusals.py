"""Refused decisions, as events in the journal of whoever tried. A loop of them cannot flood the history."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from datetime import timedelta
from uuid import UUID

from django.db import connection, transaction

from approvals.errors import Malformed, NotVisible, Outdated, Refused
from approvals.models import Choice
from approvals.votes import Route
from audit import clock, journals
from audit.access import Account, provenance
from audit.models import Event

REFUSED, MUTED = "refusal.decision", "refusal.muted"
WINDOW = timedelta(hours=1)
MOST, MOST_ALIKE = 60, 3
_WAYS = {
    "page": "on its page",
    "bulk": "in bulk",
    "token": "with a token",
    "command": "on the command line",
    "slack": "in Slack",
    "link": "by a link",
}
_CAUSES = {NotVisible: "not theirs to see", Outdated: "out of date", Malformed: "not valid"}

_is_watched: ContextVar[bool] = ContextVar("is_watched", default=False)


@dataclass(frozen=True)
class Attempt:
    obligation_id: UUID | None
    voter: Account | str
    """A name, for someone who has no account."""
    route: Route
    choice: object = None


@contextmanager
def recorded(attempt: Attempt) -> Iterator[None]:
    """Put it around any transaction, which a refusal rolls back. Where these are nested, the outermost records."""
    is_outermost, earlier = not _is_watched.get(), _is_watched.set(True)
    try:
        yield
    except Refused as refusal:
        if is_outermost:
            record(attempt, refusal)
        raise
    finally:
        _is_watched.reset(earlier)


@transaction.atomic
def record(attempt: Attempt, refusal: Refused) -> None:
    voter, ref = attempt.voter, attempt.obligation_id
    if isinstance(voter, str):
        journal, actor, data = journals.INSTALLATION, voter, {}
    else:
        journal, actor, data = journals.of(voter), voter.username, provenance(voter)
    cause = next((cause for kind, cause in _CAUSES.items() if isinstance(refusal, kind)), "not allowed")
    about, recent = f"{_WAYS.get(attempt.route, 'from Python')}: {cause}", _recent(journal)
    if any(kind == MUTED for kind, *_ in recent) or recent.count((REFUSED, actor, ref, about)) >= MOST_ALIKE:
        return
    if len(recent) >= MOST:
        journals.record(journal, MUTED, actor=actor)
        return
    data["route"] = attempt.route
    data["decision"] = str(attempt.choice) if attempt.choice in Choice.values else None
    # A validator's words can quote what was typed, which must not outlive the erasure of its run.
    data["reason"] = None if isinstance(refusal, Malformed) else str(refusal)
    journals.record(journal, REFUSED, actor=actor, about=about, ref=ref, data=data)


def _recent(journal: journals.Name) -> list[tuple[str, str, UUID | None, str]]:
    """The caller's transaction holds off other refusals in this journal, so that the bounds are exact."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s::bigint)", [int.from_bytes(journal.id.bytes[:8], signed=True)])
    newest = Event.objects.filter(trail=journal.id, kind__in=[REFUSED, MUTED]).order_by("-seq")[:MOST]
    since = clock.now() - WINDOW
    return [row[1:] for row in newest.values_list("at", "kind", "actor", "ref", "about") if row[0] > since]
