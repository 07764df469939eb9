"""Putting a request out of one's own sight for a while. It comes back early if it changes, or nears its deadline."""

from datetime import datetime, timedelta

from django.db.models import Exists, OuterRef, Q, QuerySet

from approvals import owners
from approvals.errors import NotAllowed, Outdated
from approvals.models import Obligation, Snooze
from audit.access import Account
from audit.clock import Now
from audit.models import Event

LENGTHS = {
    "1 hour": timedelta(hours=1),
    "4 hours": timedelta(hours=4),
    "1 day": timedelta(days=1),
    "1 week": timedelta(weeks=1),
}
_TIME_TO_DECIDE = timedelta(hours=1)


def snooze(seen: Obligation, account: Account, digest: str, length: timedelta) -> datetime:
    """Gives the time at which it comes back."""
    with owners.locked(seen) as (trail, obligation):
        if not obligation.is_pending or obligation.digest != digest:
            raise Outdated("This request has changed since you saw it, so it was not snoozed.")
        until = trail.now + length
        if obligation.deadline:
            until = min(until, obligation.deadline - _TIME_TO_DECIDE)
        if until <= trail.now:
            raise NotAllowed("This request expires within the hour, so it cannot be snoozed.")
        Snooze.objects.filter(account_id=account.pk, until__lte=trail.now).delete()
        terms = {"until": until, "trail": obligation.trail_id, "seq": trail.subject.seq}
        Snooze.objects.update_or_create(account_id=account.pk, obligation=obligation, defaults=terms)
    return until


def wake(obligation: Obligation, account: Account) -> None:
    Snooze.objects.filter(account_id=account.pk, obligation=obligation).delete()


def in_force(account: Account) -> QuerySet[Snooze]:
    since = Event.objects.filter(trail=OuterRef("trail"), seq__gt=OuterRef("seq"), ref=OuterRef("obligation_id"))
    news = since.filter(Q(kind__startswith="obligation.") | Q(kind__startswith="decision."))
    others_news = news.exclude(actor=account.username)
    return Snooze.objects.filter(~Exists(others_news), account_id=account.pk, until__gt=Now())


def hides_from(account: Account) -> Q:
    return Q(id__in=in_force(account).values("obligation_id"))
