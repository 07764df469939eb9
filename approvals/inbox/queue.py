"""Which requests wait for an account. It only lists: who may decide is for `access.standing` to say."""

import functools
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
        names = tuple(name.casefold() for name in (self.username, self.email) if name)
        return f"NOT {_barred_folded(names)} && %s::text[] AND %s <> ALL(counted)", [list(names), self.username]


@functools.lru_cache(maxsize=1024)
def _barred_folded(names: tuple[str, ...]) -> str:
    """SQL for `barred`, folded as `access.bars` folds it, as far as it could come to one of these folded names.

    PostgreSQL's own lowering depends on its locale, is slow, and keeps “ß” apart from “ss”.
    """
    sql = 'lower(barred::text COLLATE "C")'
    for letter, folded in _foldings().items():
        if any(folded in name for name in names):
            sql = f"replace({sql}, '{letter}', '{folded}')"
    return f"{sql}::text[]"


@functools.cache
def _foldings() -> dict[str, str]:
    """Beyond ASCII. Only Unicode's first two planes have letters with a case."""
    return {letter: folded for letter in map(chr, range(0x80, 0x20000)) if (folded := letter.casefold()) != letter}


def _circumstances(account: Account) -> tuple[dict[str, _Person], bool]:
    """For whom it stands in, and whether it has snoozed anything.

    Kept on the account, which is loaded for each request: a page and the bar above it both ask.
    """
    known: tuple[dict[str, _Person], bool] | None = getattr(account, "_inbox", None)
    if known is None:
        [(may_stand_in, has_snoozed)] = repeating.fetch(_IS_ANY_FOR, [account.pk, account.pk])
        known = _givers(account) if may_stand_in else {}, has_snoozed
        account._inbox = known  # type: ignore[attr-defined]
    return known


def _givers(account: Account) -> dict[str, _Person]:
    found: dict[str, _Person] = {}
    if account.has_perm("approvals.review"):
        people = access.reviewers().filter(pk__in=access.delegations_to(account).values("giver"))
        givers = get_user_model().objects.filter(pk__in=people).order_by("pk")
        for username, email, group in givers.values_list("username", "email", "groups__name"):
            found.setdefault(username, _Person(username, email)).groups.append(group)
    return found


class Queue:
    def __init__(self, account: Account) -> None:
        self.account = account
        self._own = _Person(account.username, account.email, access.groups_of(account))
        self._givers, self._has_snoozed = _circumstances(account)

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
        rights = [("false", []), *([] if self.account.has_perm("approvals.act_as_agent") else self._rights())]
        by_any = " OR ".join(sql for sql, _ in rights), [value for _, values in rights for value in values]
        pending = Obligation.objects.filter(RawSQL(*by_any, BooleanField()), status=Status.PENDING)
        return pending.order_by(*MOST_URGENT_FIRST)

    def _rights(self) -> list[tuple[str, list[Any]]]:
        account, (has_a_say, names) = self.account, self._own.has_a_say()
        rights: list[tuple[str, list[Any]]] = []
        if account.has_perm("approvals.review"):
            rights.append((f"{_TO_GROUPS} AND {has_a_say}", [self._own.groups, *names]))
            for giver in self._givers.values():
                has_theirs, their_names = giver.has_a_say()
                rights.append((f"{_TO_GROUPS} AND {has_theirs} AND {has_a_say}", [giver.groups, *their_names, *names]))
        if account.has_perm("rules.change_rules"):
            rights.append((f"owner_kind = '{OF_THE_POLICY}' AND {has_a_say}", names))
        if account.has_perm("approvals.settle_doubts"):
            rights.append((_TO_OPERATORS, []))
        return rights
