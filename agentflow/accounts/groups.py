"""Groups of reviewers. Workflows and rules name them, so one is never renamed."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from django.contrib.auth.models import Group
from django.db import transaction
from django.db.models import Count, QuerySet

from agentflow.accounts import people
from agentflow.accounts.models import Account
from agentflow.accounts.people import AccountError
from approvals.access import groups_of
from approvals.models import FOR_OPERATORS, OF_THE_POLICY, Obligation, Status
from approvals.rules import versions
from audit.access import ROLE_PREFIX


def every() -> QuerySet[Any]:
    return Group.objects.exclude(name__startswith=ROLE_PREFIX).order_by("name")


def waiting() -> Counter[str]:
    """How many requests wait for each group, including groups that nobody has made yet."""
    pending = Obligation.objects.filter(status=Status.PENDING).exclude(kind__in=FOR_OPERATORS)
    counts = Counter[str]()
    for names, count in pending.exclude(owner_kind=OF_THE_POLICY).values_list("reviewers").annotate(Count("id")):
        counts.update(dict.fromkeys(names, count))
    return counts


def in_rules() -> set[str]:
    return versions.current().document.groups


def known() -> set[str]:
    return {*every().values_list("name", flat=True), *waiting(), *in_rules()}


def refuse_look_alikes(typed: Iterable[str]) -> None:
    """A request for `finance` reaches nobody in `Finance`."""
    names = known()
    folded = {name.strip().casefold(): name for name in names}
    for name in typed:
        if name not in names and (alike := folded.get(name.strip().casefold())):
            raise AccountError(f"Did you mean the group {alike!r}? Its requests would not reach {name!r}.")


def add(name: str) -> Group:
    people.check_group_name(name)
    refuse_look_alikes([name])
    return Group.objects.get_or_create(name=name)[0]


@transaction.atomic
def delete(group: Group) -> None:
    people.take_turn()
    if Account.objects.filter(groups=group).exists():
        raise AccountError(f"{group.name} still has members. Remove them first.")
    Group.objects.filter(pk=group.pk).delete()


@transaction.atomic
def set_member(group: Group, account: Account, is_member: bool, admin: Account) -> Obligation | None:
    """Gives the request, if a second admin must agree first."""
    people.take_turn()
    others = [name for name in groups_of(account) if name != group.name]
    return people.change(account, groups=[*others, group.name] if is_member else others, admin=admin)
