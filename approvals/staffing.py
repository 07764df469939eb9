"""Flagging a request that too few people are able to decide.

Delegates add nobody: one decides only for a giver who could, and spends that giver's say along with their own.
"""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.contrib.auth.models import Group
from django.contrib.postgres.aggregates import ArrayAgg
from django.contrib.postgres.fields import ArrayField
from django.db.models import Min, Q, QuerySet, TextField
from django.db.models.expressions import RawSQL

from approvals import access, happenings, owners
from approvals.models import FOR_OPERATORS, OF_THE_POLICY, Obligation, Status
from audit.access import ROLE_PREFIX
from audit.encryption.cipher import Unreadable
from audit.trails import Trail

Roster = Mapping[str, set[tuple[str, str]]]
"""By group, the name and address of each member who can review."""

_BETWEEN_ROUNDS = timedelta(minutes=5)
_TRIES = 20
# Most who are barred are customers, who make no difference. Beyond ASCII, only Python can fold a name.
_BARRED_STAFF = """
    ARRAY(SELECT name FROM unnest(barred) name WHERE lower(name COLLATE "C") = ANY(%s::text[]) OR name ~ '[^ -~]')
"""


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
    seats = open_seats(obligation)
    staff = roster({group for seat in seats for group in seat})
    is_short = not _can_fill(seats, staff, [*obligation.counted, *_named(obligation.barred, _names_in(staff))])
    was_short = obligation.is_undecidable
    if (seats, is_short) != (obligation.seats, was_short):
        obligation.seats, obligation.is_undecidable = seats, is_short
        obligation.save(update_fields=["seats", "is_undecidable"])
    if is_short and not was_short:
        happenings.announce(trail, obligation, "undecidable")


def on_happening(trail: Trail[Any], obligation: Obligation, what: happenings.What, **_: Any) -> None:
    if what in ("addressed", "escalated"):
        judge(trail, obligation)


def judge_again(seen: Obligation) -> None:
    # A damaged request is for the verifier to report.
    with suppress(Unreadable), owners.locked(seen) as (trail, obligation):
        was_short = obligation.is_undecidable
        judge(trail, obligation)
        # Here alone: elsewhere the flag follows from an event on this trail, such as the opening or a vote.
        if obligation.is_undecidable != was_short:
            kind = "obligation.decidable" if was_short else "obligation.undecidable"
            trail.append(kind, ref=obligation.id, data={"seats": obligation.seats})
            if was_short:
                happenings.announce(trail, obligation, "decidable")


def flagged() -> QuerySet[Obligation]:
    return Obligation.objects.filter(status=Status.PENDING, is_undecidable=True)


class Watch(threading.local):
    """One scheduler's rounds over what is pending. Between rounds, a tick reads only the roster."""

    def __init__(self) -> None:
        self._roster: Roster | None = None
        self._round_at: datetime | None = None
        self._waiting: deque[UUID] = deque()
        self._tries = Counter[UUID]()

    def misjudged(self, now: datetime, limit: int) -> list[Obligation]:
        """The next of those whose flag seems wrong."""
        staff = roster()
        # Now and then too: a request that was judged just before a change can commit just after the round for it.
        if staff != self._roster or self._round_at is None or abs(now - self._round_at) > _BETWEEN_ROUNDS:
            self._waiting, self._roster, self._round_at = deque(_misjudged(Obligation.objects.all(), staff)), staff, now
            self._tries.clear()
        if not self._waiting:
            return []
        due = [self._waiting.popleft() for _ in range(min(limit, len(self._waiting)))]
        wrong = _misjudged(Obligation.objects.filter(id__in=due), staff)
        # They come up again after the rest, since one may be locked now. One that stays wrong awaits the next round.
        self._waiting += [each for each in wrong if self._tries[each] < _TRIES]
        self._tries.update(wrong)
        return list(Obligation.objects.filter(id__in=wrong).only("owner_kind", "owner_id").order_by("deadline"))


def _misjudged(among: QuerySet[Obligation], staff: Roster) -> list[UUID]:
    """It decrypts nothing, and judges those that are alike once, so that it is quick however many there are."""
    pending = among.filter(status=Status.PENDING).exclude(kind__in=FOR_OPERATORS).exclude(owner_kind=OF_THE_POLICY)
    names = _names_in(staff)
    pending = pending.annotate(barred_staff=RawSQL(_BARRED_STAFF, [list(names)], ArrayField(TextField())))
    alike = pending.values_list("seats", "counted", "barred_staff", "is_undecidable")

    def is_wrong(seats: list[list[str]], counted: list[str], barred: list[str], is_flagged: bool) -> bool:
        # Without seats, it was opened by a version that did not note them.
        return not seats or _can_fill(seats, staff, [*counted, *_named(barred, names)]) == is_flagged

    if not any(is_wrong(*each) for each in alike.distinct()):
        return []
    rows = alike.annotate(first=Min("deadline"), ids=ArrayAgg("id", order_by="deadline")).order_by("first")
    return [each for *case, _, ids in rows if is_wrong(*case) for each in ids]


def open_seats(obligation: Obligation) -> list[list[str]]:
    """For each decision that is still needed, the groups that can give it."""
    filled = [each.stage for each in obligation.current_decisions] if obligation.counted else []
    seats = []
    for index, stage in enumerate(obligation.stages):
        groups = obligation.reviewers if index == obligation.stage else obligation.groups_at(index)
        seats += [list(groups)] * (stage["quorum"] - filled.count(index))
    return seats


def _names_in(staff: Roster) -> dict[str, set[str]]:
    """By each name or address that a request could bar, whose it is."""
    found = defaultdict(set)
    for members in staff.values():
        for name, email in members:
            for each in filter(None, (name, email)):
                found[each.casefold()].add(name)
    return dict(found)


def _named(barred: Iterable[str], names: Mapping[str, set[str]]) -> list[str]:
    return sorted(name for each in barred for name in names.get(each.casefold(), ()))


def _can_fill(seats: Sequence[Sequence[str]], staff: Roster, left_out: Collection[str]) -> bool:
    """Whether each seat can have a person of its own: a bipartite matching, by augmenting paths."""
    free = {
        group: {name for name, _ in staff.get(group, ()) if name not in left_out}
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
