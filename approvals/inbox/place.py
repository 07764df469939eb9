"""A request's page as a place in the inbox: what is around it, and where a decision leads."""

from typing import Any
from uuid import UUID

from django.db import connection
from django.db.models import Q
from django.http import HttpRequest
from django.urls import reverse

from approvals import access, owners
from approvals.inbox import claims, comments, similar, snoozes
from approvals.inbox.filters import InboxFilters
from approvals.models import Obligation
from audit.access import account_of
from audit.pages.paging import MOST_COUNTED, Count

WORKING_THROUGH = {"from": "inbox"}
"""In the address of a request that was opened from the inbox. Without it, a decision ends on its own receipt."""


def in_inbox(request: HttpRequest, obligation: Obligation) -> dict[str, Any]:
    """What the templates in `approvals/inbox/` need on a request's page."""
    account = account_of(request)
    filters = InboxFilters(request.GET, account)
    following = _following(filters, obligation)
    place: dict[str, Any] = {
        "inbox_address": reverse("inbox") + filters.query(),
        "next_address": following and following + filters.query(**WORKING_THROUGH),
        "is_working_through": _is_working_through(request),
        "place_query": query(request, filters),
        "last": last_decision(request),
        "could_decide": claims.could_decide(account, obligation),
        "is_claimable": access.is_for_groups(obligation),
        "can_owe": access.can_owe(account),
        "snooze": filters.queue.snooze_of(obligation),
        "snooze_lengths": list(snoozes.LENGTHS),
        "discussion": comments.on(obligation),
        "may_comment": comments.may_comment(account, obligation),
        # The dearest part of the page, and none that a live update swaps.
        "precedents": [] if "HX-Request" in request.headers else similar.to(obligation, account),
    }
    return place | _position(filters, obligation)


def after_decision(request: HttpRequest, decided: Obligation) -> str:
    """One with an alert is not routine, so its reviewer stays to see what comes of it."""
    if decided.has_alert:
        return decided.get_absolute_url() + query(request)
    return onward(request, decided, last=decided.id)


def onward(request: HttpRequest, done_with: Obligation, **further: object) -> str:
    if not _is_working_through(request):
        return done_with.get_absolute_url()
    filters = InboxFilters(request.GET, account_of(request))
    if following := _following(filters, done_with):
        return following + filters.query(**WORKING_THROUGH, **further)
    return reverse("inbox") + filters.query(**further)


def query(request: HttpRequest, filters: InboxFilters | None = None) -> str:
    """What keeps a request's page in its place."""
    if not _is_working_through(request):
        return ""
    return (filters or InboxFilters(request.GET, account_of(request))).query(**WORKING_THROUGH)


def last_decision(request: HttpRequest) -> dict[str, Any] | None:
    """The address only names a request. What is said of it comes from the database."""
    account = account_of(request)
    try:
        obligation = access.find(account, UUID(request.GET.get("last", "")))
    except ValueError:
        return None
    if not obligation or not (decision := obligation.decisions.filter(account_id=account.pk).order_by("id").last()):
        return None
    milestones = owner.progress(obligation) if (owner := owners.owner_of(obligation)) else []
    return {"obligation": obligation, "decision": decision, "milestone": milestones[-1] if milestones else None}


def _position(filters: InboxFilters, obligation: Obligation) -> dict[str, Any]:
    if not obligation.is_pending:
        return {}
    front, values = filters.waiting().values("id")[: MOST_COUNTED + 1].query.sql_with_params()
    with connection.cursor() as cursor:
        sql = f"SELECT array_position(ids, %s), cardinality(ids) FROM (SELECT ARRAY({front}) AS ids OFFSET 0) AS front"
        position, total = cursor.execute(sql, [obligation.id, *values]).fetchone()
    return {"position": position, "total": Count(total)} if position and position <= MOST_COUNTED else {}


def _is_working_through(request: HttpRequest) -> bool:
    return request.GET.get("from") == WORKING_THROUGH["from"]


def _following(filters: InboxFilters, obligation: Obligation) -> str | None:
    """Its address."""
    others = (
        filters.waiting()
        .filter(filters.queue.claimed_by_nobody_else())
        .exclude(id=obligation.id)
        .values_list("id", flat=True)
    )
    found = others.filter(_behind(obligation)).first() or others.first()
    return reverse("obligation", args=[found]) if found else None


def _behind(obligation: Obligation) -> Q:
    if obligation.deadline is None:
        return Q(deadline__isnull=False) | Q(id__gt=obligation.id)
    return Q(deadline__gte=obligation.deadline) & (Q(deadline__gt=obligation.deadline) | Q(id__gt=obligation.id))
