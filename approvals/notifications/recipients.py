"""Whom a happening concerns, and whether it is still news. Both are judged again before each attempt."""

from django.contrib.auth import get_user_model
from django.db.models import Q

from approvals import access
from approvals.models import Choice, Delegation, Obligation
from approvals.notifications.models import Delivery
from audit.access import ROLE_PREFIX, Account, as_it_is_now
from audit.clock import Now

ASKING = ("addressed", "reminded", "escalated", "decidable")
"""The happenings that ask for a decision. A digest stands in for these, and for no others."""
OF_THE_CALL = ("call_failed", "call_landed")


def of(obligation: Obligation, what: str) -> list[Account]:
    if what == "settled":
        return []
    if what in OF_THE_CALL:
        near = Q(username__in=_approvers(obligation))
    elif what == "undecidable" or not access.is_for_groups(obligation):
        near = Q(groups__name__in=[ROLE_PREFIX + "operator", ROLE_PREFIX + "admin"])
    else:
        delegates = Delegation.objects.filter(ends_at__gt=Now()).values("delegate")
        near = Q(groups__name__in=obligation.reviewers) | Q(pk__in=delegates)
    loaded = map(as_it_is_now, get_user_model().objects.filter(near).distinct().order_by("pk"))
    return [account for account in loaded if account and concerns(account, obligation, what)]


def concerns(account: Account, obligation: Obligation, what: str) -> bool:
    if what in OF_THE_CALL:
        return account.username in _approvers(obligation)
    if what == "undecidable":
        return is_operator(account) or is_admin(account)
    return (
        account.username not in obligation.counted and access.why_not(account, _without_dead_claim(obligation)) is None
    )


def _without_dead_claim(obligation: Obligation) -> Obligation:
    """A claim by someone who can no longer decide must not keep the reminders from everyone else."""
    if not obligation.assignee:
        return obligation
    holder = get_user_model().objects.filter(username=obligation.assignee).first()
    if holder and (current := as_it_is_now(holder)) and access.why_not(current, obligation) is None:
        return obligation
    return obligation.unclaimed()


def is_news(delivery: Delivery, obligation: Obligation) -> bool:
    if delivery.what in ("settled", *OF_THE_CALL):
        return True
    if delivery.what == "undecidable":
        return obligation.is_pending and obligation.is_undecidable
    return obligation.is_pending and (delivery.revision, delivery.stage) == (obligation.revision, obligation.stage)


def is_operator(account: Account) -> bool:
    return account.has_perm("approvals.settle_doubts")


def is_admin(account: Account) -> bool:
    return account.has_perm("accounts.manage_accounts")


def _approvers(obligation: Obligation) -> list[str]:
    approvals = [each for each in obligation.current_decisions if each.choice == Choice.APPROVE and not each.rule]
    return [name for each in approvals for name in each.people]
