"""Which requests wait for an account. It only lists: who may decide is for `access.standing` to say."""

from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth import get_user_model
from django.db.models import BooleanField, F, Q, QuerySet
from django.db.models.expressions import RawSQL
from django.utils.functional import cached_property

from approvals import access
from approvals.inbox import snoozes
from approvals.models import FOR_OPERATORS, OF_THE_POLICY, Obligation, Snooze, Status
from audit.access import Account
from audit.database import repeating

MOST_URGENT_FIRST = (F("deadline").asc(nulls_first=True), "id")
_TO_OPERATORS = f"kind IN {tuple(each.value for each in FOR_OPERATORS)}"
_TO_GROUPS = f"reviewers && %s::text[] AND NOT {_TO_OPERATORS} AND owner_kind <> '{OF_THE_POLICY}'"
# Mostly there is neither, and every page of a reviewer's asks.
_IS_ANY_FOR = """
    SELECT EXISTS (SELECT FROM approvals_delegation WHERE delegate_id = %s AND ends_at > audit_now()),
        EXISTS (SELECT FROM approvals_snooze WHERE account_id = %s AND until > audit_now())
"""


@dataclass
class _Person:
    username: str
    email: str
    groups: list[str] = field(default_factory=list)

    def has_a_say(self) -> tuple[str, list[Any]]:
        """As SQL, with its values."""
        names = [name.lower() for name in (self.username, self.email) if name]
        # Lowering by the rules of a language costs more than all the rest of counting an inbox.
        collation = '"C"' if all(map(str.isascii, names)) else '"default"'
        is_barred = f"lower(barred::text COLLATE {collation})::text[] && %s::text[]"
        return f"NOT {is_barred} AND %s <> ALL(counted)", [names, self.username]


class Queue:
    def __init__(self, account: Account) -> None:
        self.account = account
        self._own = _Person(account.username, account.email, access.groups_of(account))
        self._givers: dict[str, _Person] = {}
        [(may_stand_in, self._has_snoozed)] = repeating.fetch(_IS_ANY_FOR, [account.pk, account.pk])
        if may_stand_in and account.has_perm("approvals.review"):
            givers = get_user_model().objects.filter(pk__in=access.delegations_to(account).values("giver"))
            for username, email, group in givers.order_by("pk").values_list("username", "email", "groups__name"):
                self._givers.setdefault(username, _Person(username, email)).groups.append(group)

    def waiting(self) -> QuerySet[Obligation]:
        return self._pending.exclude(snoozes.hides_from(self.account)) if self._has_snoozed else self._pending.all()

    def snoozed(self) -> QuerySet[Obligation]:
        return self._pending.filter(snoozes.hides_from(self.account)) if self._has_snoozed else self._pending.none()

    def snooze_of(self, obligation: Obligation) -> Snooze | None:
        return snoozes.in_force(self.account).filter(obligation=obligation).first() if self._has_snoozed else None

    def changes(self) -> QuerySet[Obligation]:
        """To rules or groups, that wait for this admin."""
        if not self.account.has_perm("rules.change_rules"):
            return Obligation.objects.none()
        return self._pending.filter(owner_kind=OF_THE_POLICY).defer("request_box").order_by("created_at")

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

    @cached_property
    def _pending(self) -> QuerySet[Obligation]:
        """Those of `access.owed_by` in which the account has a say. As SQL, since each page asks several times."""
        account, (has_a_say, names) = self.account, self._own.has_a_say()
        rights: list[tuple[str, list[Any]]] = [("false", [])]
        if account.has_perm("approvals.review"):
            rights.append((f"{_TO_GROUPS} AND {has_a_say}", [self._own.groups, *names]))
            for giver in self._givers.values():
                has_theirs, their_names = giver.has_a_say()
                rights.append((f"{_TO_GROUPS} AND {has_theirs} AND {has_a_say}", [giver.groups, *their_names, *names]))
        if account.has_perm("rules.change_rules"):
            rights.append((f"owner_kind = '{OF_THE_POLICY}' AND {has_a_say}", names))
        if account.has_perm("approvals.settle_doubts"):
            rights.append((_TO_OPERATORS, []))
        by_any = " OR ".join(sql for sql, _ in rights), [value for _, values in rights for value in values]
        pending = Obligation.objects.filter(RawSQL(*by_any, BooleanField()), status=Status.PENDING)
        return pending.order_by(*MOST_URGENT_FIRST)
