"""Where a request stands in the inbox, and which comes next."""

from typing import Any

from django.db.models import Q

from approvals import access
from approvals.inbox.filters import MOST_URGENT_FIRST
from approvals.models import Obligation, Status
from audit.access import Account


def in_inbox(obligation: Obligation, account: Account) -> dict[str, Any]:
    others = access.owed_by(account).filter(status=Status.PENDING).exclude(id=obligation.id)
    if obligation.deadline is None:
        ahead = Q(deadline=None, id__lt=obligation.id)
    else:
        tied = Q(deadline=obligation.deadline, id__lt=obligation.id)
        ahead = Q(deadline=None) | Q(deadline__lt=obligation.deadline) | tied
    in_order = others.only("id").order_by(*MOST_URGENT_FIRST)
    place: dict[str, Any] = {"next": in_order.exclude(ahead).first() or in_order.first()}
    if obligation.is_pending and access.owed_by(account).filter(id=obligation.id).exists():
        place |= {"position": others.filter(ahead).count() + 1, "total": others.count() + 1}
    return place
