"""Flagging a request that too few people are able to decide.

Delegates add nobody: one decides only for a giver who could, and spends that giver's say along with their own.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.contrib.auth.models import Group
from django.db.models import Q, QuerySet

from approvals import access, happenings, owners, reminders
from approvals.models import FOR_OPERATORS, Obligation, Status
from audit.access import ROLE_PREFIX
from audit.cipher import Unreadable
from audit.trails import Trail

Roster = Mapping[str, set[tuple[str, str]]]
"""By group, the name and address of each member who can review."""

_BETWEEN_ROUNDS = timedelta(minutes=5)


def roster(groups: Iterable[str] | None = None) -> Roster:
    named = Q(name__in=groups) if groups is not None else ~Q(name__startswith=ROLE_PREFIX)
    rows = Group.objects.filter(named, user__in=access.reviewers()).values_list("name", "user__username", "user__email")
    found = defaultdict(set)
    for group, name, email in rows:
        found[group].add((name, email))
    return dict(found)


def judge(trail: Trail[Any], obligation: Obligation) -> None:
    """Set or clear the flag of a locked obligation."""
    if not obligation.is_pending or not access.is_for_groups(obligation):
        return
    seats = _open_seats(obligation)
    is_short = not _can_fill(obligation, seats, roster({group for seat in seats for group in seat}))
    if is_short != obligation.is_undecidable:
        obligation.is_undecidable = is_short
        obligation.save(update_fields=["is_undecidable"])
        if is_short:
            happenings.announce(trail, obligation, "undecidable")


def on_happening(trail: Trail[Any], obligation: Obligation, what: happenings.What, **_: Any) -> None:
    if what in ("addressed", "escalated"):
        judge(trail, obligation)


def judge_again(seen: Obligation) -> None:
    with owners.locked(seen) as (trail, obligation):
        judge(trail, obligation)


def flagged() -> QuerySet[Obligation]:
    return Obligation.objects.filter(status=Status.PENDING, is_undecidable=True)


class Watch(threading.local):
    """One scheduler's rounds over what is pending, a batch a tick. Between rounds, a tick reads only the roster."""

    def __init__(self) -> None:
        self._roster: Roster | None = None
        self._rounds: list[Q] = []
        self._passed = Q()
        self._rested_at: datetime | None = None
        self._last: list[UUID] = []

    def misjudged(self, now: datetime, limit: int) -> list[Obligation]:
        """Those whose flag seems wrong."""
        staff = roster()
        self._plan(staff, now)
        pending = Obligation.objects.filter(status=Status.PENDING).exclude(kind__in=FOR_OPERATORS)
        pending = pending.select_related("keyring").order_by("deadline", "id")
        # Those of the last tick again, since one may have been locked.
        read = list(pending.filter(id__in=self._last))
        while self._rounds and (room := limit - len(read)) > 0:
            read += (batch := list(pending.filter(self._rounds[0], self._passed)[:room]))
            if len(batch) < room:
                self._rounds, self._passed, self._rested_at = self._rounds[1:], Q(), now
            else:
                last = batch[-1]
                self._passed = Q(Q(deadline__gt=last.deadline) | Q(id__gt=last.id), deadline__gte=last.deadline)
        wrong = {each.id: each for each in read if _seems_misjudged(each, staff)}
        self._last = [each for each in wrong if each not in self._last or len(wrong) < limit]
        return list(wrong.values())

    def _plan(self, staff: Roster, now: datetime) -> None:
        if (earlier := self._roster) != staff:
            changed = [group for group in {*staff, *(earlier or ())} if staff.get(group) != (earlier or {}).get(group)]
            # Later stages are known only to the encrypted request, so all are read. The likeliest come first.
            self._rounds = [Q(is_undecidable=True), Q(reviewers__overlap=changed), Q()]
            self._roster, self._passed = staff, Q()
        elif not self._rounds and self._rested_at and abs(now - self._rested_at) > _BETWEEN_ROUNDS:
            # A request that was judged just before a change can commit just after the round that followed it.
            self._rounds = [Q()]


def _seems_misjudged(obligation: Obligation, staff: Roster) -> bool:
    # A damaged request is for the verifier to report, and must not end the round.
    with suppress(Unreadable):
        if access.is_for_groups(obligation):
            return _can_fill(obligation, _open_seats(obligation), staff) == obligation.is_undecidable
    return False


def _open_seats(obligation: Obligation) -> list[list[str]]:
    """For each decision that is still needed, the groups that can give it."""
    filled = [each.stage for each in obligation.current_decisions] if obligation.counted else []
    seats = []
    for index, stage in enumerate(obligation.stages):
        groups = obligation.reviewers if index == obligation.stage else list(stage["reviewers"])
        seats += [reminders.widened(obligation, index, groups)] * (stage["quorum"] - filled.count(index))
    return seats


def _can_fill(obligation: Obligation, seats: Sequence[Sequence[str]], staff: Roster) -> bool:
    """Whether each seat can have a person of its own: a bipartite matching, by augmenting paths."""
    free = {
        group: {
            name
            for name, email in staff.get(group, ())
            if name not in obligation.counted and not access.bars(obligation, name, email)
        }
        for group in {group for seat in seats for group in seat}
    }
    able = [{name for group in seat for name in free[group]} for seat in seats]
    seated: dict[str, int] = {}

    def fill(seat: int, tried: set[str]) -> bool:
        for name in sorted(able[seat], key=seated.__contains__):
            if name not in tried:
                tried.add(name)
                if name not in seated or fill(seated[name], tried):
                    seated[name] = seat
                    return True
        return False

    return all(fill(seat, set()) for seat in range(len(seats)))
