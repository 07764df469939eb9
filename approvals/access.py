"""Who may see an obligation, and who may decide it, and for whom."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet
from django.db.models.expressions import RawSQL

from approvals.errors import NotAllowed
from approvals.models import FOR_OPERATORS, OF_THE_POLICY, Delegation, Obligation
from audit.access import ROLE_PREFIX, Account, group_names
from audit.clock import Now
from audit.database import rows

_ANYONE = -1


@dataclass(frozen=True)
class Standing:
    """By what right an account decides."""

    groups: list[str]
    on_behalf_of: str = ""


def can_owe(account: Account) -> bool:
    return account.has_perm("approvals.review") or account.has_perm("approvals.settle_doubts")


def has_inbox(account: Account) -> bool:
    return can_owe(account) or account.has_perm("approvals.read_obligations")


def groups_of(account: Account) -> list[str]:
    return [name for name in group_names(account) if not name.startswith(ROLE_PREFIX)]


def reviewers() -> QuerySet[Any]:
    """Every person who has the role, and is switched on."""
    having = get_user_model().objects.filter(is_active=True, groups__name=ROLE_PREFIX + "reviewer")
    return having.exclude(groups__name=ROLE_PREFIX + "agent")


def is_for_groups(obligation: Obligation) -> bool:
    """Rather than for whoever has a role."""
    return not obligation.is_for_operators and obligation.owner_kind != OF_THE_POLICY


def visible_to(account: Account) -> QuerySet[Obligation]:
    if account.has_perm("approvals.read_obligations"):
        return Obligation.objects.all()
    if account.has_perm("approvals.act_as_agent"):
        return Obligation.objects.filter(started_by=account.username)
    return _addressed(account, "audience")


def find(account: Account, obligation_id: UUID) -> Obligation | None:
    try:
        found = rows.with_keyring(Obligation, obligation_id)
    except Obligation.DoesNotExist:
        return None
    return found if _was_before(account, found) or visible_to(account).filter(id=obligation_id).exists() else None


def _was_before(account: Account, obligation: Obligation) -> bool:
    """The commonest case of `visible_to`, without its query: a reviewer, and a request to one of their own groups."""
    is_reviewer = account.has_perm("approvals.review") and not _is_agent(account)
    return is_reviewer and is_for_groups(obligation) and not set(obligation.audience).isdisjoint(groups_of(account))


def owed_by(account: Account) -> QuerySet[Obligation]:
    """What is now, or was last, addressed to the account or to someone for whom it stands in. Pending or not."""
    return _addressed(account, "reviewers")


def delegations_to(account: Account) -> QuerySet[Delegation]:
    """Those in force. One lends nothing once its giver has lost the reviewer role, or been switched off."""
    return _delegations_to(account.pk)


def _delegations_to(account_id: int) -> QuerySet[Delegation]:
    current = Delegation.objects.filter(delegate_id=account_id, starts_at__lte=Now(), ends_at__gt=Now())
    return current.filter(giver__is_active=True, giver__groups__name=ROLE_PREFIX + "reviewer")


def standing(account: Account, obligation: Obligation) -> Standing:
    """Raises NotAllowed with the reason. Pages show that; `decide` enforces it, under the lock."""
    require_role(account, obligation)
    groups = groups_of(account)
    if obligation.is_for_operators or obligation.owner_kind == OF_THE_POLICY:
        return Standing(groups)
    addressed, assignee = set(obligation.reviewers), obligation.assignee
    if addressed & set(groups) and assignee in ("", account.username):
        return Standing(groups)
    for delegation in delegations_to(account).select_related("giver").order_by("starts_at"):
        giver = delegation.giver
        is_theirs = addressed & set(lent := groups_of(giver)) and assignee in ("", account.username, giver.username)
        is_spent = giver.username in obligation.counted and account.username not in obligation.counted
        if is_theirs and not is_spent and not is_barred(giver, obligation) and not _is_agent(giver):
            return Standing(lent, on_behalf_of=giver.username)
    if assignee and assignee != account.username and addressed & set(groups):
        raise NotAllowed(f"{assignee} has claimed this request. Take it over to decide it.")
    raise NotAllowed(f"Only members of {' or '.join(obligation.reviewers)} can decide this now.")


def require_role(account: Account, obligation: Obligation) -> None:
    """What does not depend on how far the request has got."""
    if _is_agent(account):
        raise NotAllowed("An agent's account never decides.")
    if obligation.is_for_operators:
        if not account.has_perm("approvals.settle_doubts"):
            raise NotAllowed("Only an operator can settle this.")
    elif obligation.owner_kind == OF_THE_POLICY and not account.has_perm("rules.change_rules"):
        raise NotAllowed("Only an admin can decide a change to rules or groups.")
    elif obligation.owner_kind != OF_THE_POLICY and not account.has_perm("approvals.review"):
        raise NotAllowed("Deciding takes the reviewer role, which you do not have.")
    elif is_barred(account, obligation):
        why = "This is your own request" if is_own(account, obligation) else "You moved this request"
        raise NotAllowed(f"{why}, so someone else must decide it.")


def why_not(account: Account, obligation: Obligation) -> str | None:
    try:
        standing(account, obligation)
    except NotAllowed as refusal:
        return str(refusal)
    return None


def is_barred(account: Account, obligation: Obligation) -> bool:
    return bars(obligation, account.username, account.email)


def bars(obligation: Obligation, *names: str) -> bool:
    return not _folded(names).isdisjoint(_folded(obligation.barred))


def is_own(account: Account, obligation: Obligation) -> bool:
    """Barred from the start, and not for having moved it."""
    return not _folded([account.username, account.email]).isdisjoint(_folded(obligation.request["barred"]))


def _is_agent(account: Account) -> bool:
    return account.has_perm("approvals.act_as_agent")


def _folded(names: Iterable[str]) -> set[str]:
    return {name.casefold() for name in names if name}


@functools.cache
def _lent_groups() -> tuple[str, tuple[Any, ...]]:
    """Compiled once, which takes longer than running it."""
    groups = Group.objects.filter(user__in=_delegations_to(_ANYONE).values("giver"))
    return groups.values_list("name").query.sql_with_params()


def _addressed(account: Account, column: str) -> QuerySet[Obligation]:
    addressed = Q(pk__in=[])
    if account.has_perm("approvals.review"):
        sql, values = _lent_groups()
        lent = RawSQL(f"ARRAY({sql})", [account.pk if each == _ANYONE else each for each in values])
        overlap = f"{column}__overlap"
        addressed |= Q(Q(**{overlap: groups_of(account)}) | Q(**{overlap: lent}), ~Q(kind__in=FOR_OPERATORS))
    if account.has_perm("approvals.settle_doubts"):
        addressed |= Q(kind__in=FOR_OPERATORS)
    is_change = Q(owner_kind=OF_THE_POLICY)
    addressed = addressed | is_change if account.has_perm("rules.change_rules") else addressed & ~is_change
    return Obligation.objects.filter(addressed)
