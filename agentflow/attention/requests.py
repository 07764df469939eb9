"""Requests that need more than a reviewer's usual round: operators' own, the undecidable, and the overdue."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Count, Max, Min, QuerySet
from django.urls import reverse

from agentflow.attention.line import Kind, Line, Link, counted, rows_of
from agentflow.attention.models import Seen
from approvals import staffing
from approvals.models import FOR_OPERATORS, Obligation, Status, in_words
from audit import clock, journals

REMEMBERED_FOR = timedelta(days=7)
_MOST_GROUPS = 3
_SAMPLED = 200
_FOR_OPERATORS = {
    Kind.IN_DOUBT: (
        ("call in doubt", "calls in doubt"),
        "The outcome never arrived, so the call may or may not have happened. It is not made again unasked.",
        "Look in the other system, and say whether it happened.",
    ),
    Kind.UNDO_FAILED: (
        ("failed undo", "failed undos"),
        "A rollback could not undo a call, and waits.",
        "Have the undo tried again, undo the call by hand, or leave it standing.",
    ),
    Kind.REPEAT: (
        ("possible repeat", "possible repeats"),
        "A run is about to make a call that may have been made already.",
        "Say whether to make it again, count it as made, or do without.",
    ),
}


def for_operators() -> Iterator[Line]:
    pending = Obligation.objects.filter(status=Status.PENDING, kind__in=FOR_OPERATORS)
    for name, count, first in pending.values_list("kind").annotate(n=Count("*"), first=Min("created_at")):
        nouns, cause, remedy = _FOR_OPERATORS[Kind(name)]
        only = pending.filter(kind=name).only("id").first() if count == 1 else None
        address = only.get_absolute_url() if only else reverse("inbox", query={"kind": name})
        link = Link("Settle it" if only else "Settle them", address, "approvals.settle_doubts")
        yield Line(Kind(name), counted(count, *nouns), cause, remedy, (link,), count=count, since=first)


def undecidable() -> Iterator[Line]:
    found = staffing.flagged().aggregate(count=Count("*"), first=Min("created_at"))
    if found["count"]:
        sample = staffing.flagged().values_list("reviewers", flat=True)[:_SAMPLED]
        groups = sorted({in_words(each) for each in sample})
        before = ", ".join(groups[:_MOST_GROUPS]) + (" and others" if groups[_MOST_GROUPS:] else "")
        yield Line(
            Kind.UNDECIDABLE,
            "Too few people to decide " + counted(found["count"], "request", "requests"),
            f"Now with {before}. Nobody counts twice, or on their own request.",
            "An admin must add a reviewer to the group that is short, or reassign the request. Otherwise it expires.",
            (
                Link("Open the groups", reverse("groups"), "accounts.manage_accounts"),
                Link("See the requests", rows_of(Kind.UNDECIDABLE)),
            ),
            count=found["count"],
            since=found["first"],
            takes_admin=True,
        )


def unseen_overdue(now: datetime) -> QuerySet[Obligation]:
    """A request expires as soon as it is overdue, so those that have expired count until someone has seen them."""
    seen = Seen.objects.filter(kind=Kind.OVERDUE).values_list("through", flat=True)
    missed = Obligation.objects.filter(status__in=[Status.PENDING, Status.EXPIRED])
    return missed.filter(deadline__lte=now, deadline__gt=max([now - REMEMBERED_FOR, *seen]))


def overdue(now: datetime) -> Iterator[Line]:
    found = unseen_overdue(now).aggregate(count=Count("*"), first=Min("deadline"), last=Max("deadline"))
    if found["count"]:
        yield Line(
            Kind.OVERDUE,
            counted(found["count"], "request was", "requests were") + " not decided in time",
            "Silence never approves, so nothing was called. A run takes its way for a timeout.",
            "Tell the reviewers, start again what is still wanted, and then mark the requests as seen.",
            (Link("See the requests", rows_of(Kind.OVERDUE)),),
            latest=found["last"],
            count=found["count"],
            since=found["first"],
        )


@transaction.atomic
def mark_overdue_as_seen(through: datetime, actor: str) -> int:
    """`through` is the latest deadline that the operator was shown. Gives how many that covers."""
    now = clock.now()
    Seen.objects.bulk_create([Seen(kind=Kind.OVERDUE, through=now - REMEMBERED_FOR)], ignore_conflicts=True)
    seen = Seen.objects.select_for_update().get(kind=Kind.OVERDUE)
    if count := unseen_overdue(now).filter(deadline__lte=through).count():
        seen.through = min(through, now)
        seen.save()
        about = counted(count, "overdue request", "overdue requests")
        journals.record(journals.INSTALLATION, "overdue.seen", actor=actor, about=about, data={"through": seen.through})
    return count
