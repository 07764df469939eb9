"""Which requests wait for an account. It only lists: who may decide is for `access.standing` to say."""

from dataclasses import dataclass, field

from django.contrib.auth import get_user_model
from django.db.models import BooleanField, Q, QuerySet
from django.db.models.expressions import RawSQL

from approvals import access
from approvals.inbox import snoozes
from approvals.models import FOR_OPERATORS, OF_THE_POLICY, Obligation, Status
from audit.access import Account


@dataclass
class _Person:
    username: str
    email: str
    groups: list[str] = field(default_factory=list)

    def has_a_say(self) -> Q:
        names = [name.lower() for name in (self.username, self.email) if name]
        is_barred = RawSQL("EXISTS (SELECT FROM unnest(barred) n WHERE lower(n) = ANY(%s))", [names], BooleanField())
        return ~Q(is_barred) & ~Q(counted__contains=[self.username])


class Queue:
    def __init__(self, account: Account) -> None:
        self.account = account
        self._own = _Person(account.username, account.email, access.groups_of(account))
        self._givers: dict[str, _Person] = {}
        if account.has_perm("approvals.review"):
            givers = get_user_model().objects.filter(pk__in=access.delegations_to(account).values("giver"))
            for username, email, group in givers.order_by("pk").values_list("username", "email", "groups__name"):
                self._givers.setdefault(username, _Person(username, email)).groups.append(group)

    def waiting(self) -> QuerySet[Obligation]:
        return self._pending().exclude(snoozes.hides_from(self.account))

    def snoozed(self) -> QuerySet[Obligation]:
        return self._pending().filter(snoozes.hides_from(self.account))

    def changes(self) -> QuerySet[Obligation]:
        """To rules or groups, that wait for this admin."""
        if not self.account.has_perm("rules.change_rules"):
            return Obligation.objects.none()
        return self._pending().filter(owner_kind=OF_THE_POLICY).defer("request_box").order_by("created_at")

    def claimed_by_nobody_else(self) -> Q:
        return Q(assignee__in=["", self._own.username, *self._givers]) | Q(kind__in=FOR_OPERATORS)

    def stands_in_for(self, obligation: Obligation) -> list[str]:
        addressed = set(obligation.reviewers)
        if not obligation.is_pending or (addressed & set(self._own.groups) and obligation.assignee not in self._givers):
            return []
        return [
            name
            for name, giver in self._givers.items()
            if addressed & set(giver.groups) and name not in obligation.counted
        ]

    def _pending(self) -> QuerySet[Obligation]:
        by_some_right = Q(reviewers__overlap=self._own.groups) | Q(owner_kind=OF_THE_POLICY)
        for giver in self._givers.values():
            by_some_right |= Q(reviewers__overlap=giver.groups) & giver.has_a_say()
        decidable = Q(kind__in=FOR_OPERATORS) | (self._own.has_a_say() & by_some_right)
        return access.owed_by(self.account).filter(decidable, status=Status.PENDING)
