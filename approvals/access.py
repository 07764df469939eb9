"""Who may see an obligation, and who may decide it."""

from uuid import UUID

from django.db.models import Q, QuerySet

from approvals.models import FOR_OPERATORS, Kind, Obligation
from audit.access import ROLE_PREFIX, Account, group_names


def can_owe(account: Account) -> bool:
    return account.has_perm("approvals.review") or account.has_perm("approvals.settle_doubts")


def has_inbox(account: Account) -> bool:
    return can_owe(account) or account.has_perm("approvals.read_obligations")


def groups_of(account: Account) -> list[str]:
    return [name for name in group_names(account) if not name.startswith(ROLE_PREFIX)]


def visible_to(account: Account) -> QuerySet[Obligation]:
    if account.has_perm("approvals.read_obligations"):
        return Obligation.objects.all()
    if account.has_perm("approvals.act_as_agent"):
        return Obligation.objects.filter(started_by=account.username)
    return owed_by(account)


def find(account: Account, obligation_id: UUID) -> Obligation | None:
    return next(iter(visible_to(account).select_related("keyring").filter(id=obligation_id)), None)


def owed_by(account: Account) -> QuerySet[Obligation]:
    """What is addressed to the account, pending or not."""
    addressed = Q(pk__in=[])
    if account.has_perm("approvals.review"):
        addressed |= Q(kind=Kind.APPROVAL, reviewers__overlap=groups_of(account))
    if account.has_perm("approvals.settle_doubts"):
        addressed |= Q(kind__in=FOR_OPERATORS)
    return Obligation.objects.filter(addressed)


def why_not(account: Account, obligation: Obligation) -> str | None:
    """Why the account may not decide, or None if it may. Pages show this; `decide` enforces it."""
    if account.has_perm("approvals.act_as_agent"):
        return "An agent's account never decides."
    if obligation.is_for_operators:
        return None if account.has_perm("approvals.settle_doubts") else "Only an operator can settle this."
    if not account.has_perm("approvals.review"):
        return "Deciding takes the reviewer role, which you do not have."
    if not set(obligation.reviewers) & set(groups_of(account)):
        return f"Only members of {' or '.join(obligation.reviewers)} can decide this."
    names = {name.casefold() for name in (account.username, account.email) if name}
    if names & {name.casefold() for name in obligation.barred}:
        return "This is your own request, so someone else must decide it."
    return None
