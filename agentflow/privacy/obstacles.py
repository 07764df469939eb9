"""What stands in the way of an erasure: live work, a legal hold, or a minimum period. Each says so in a sentence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Q

from agentflow.engine.models import Effect, Run, Stand
from agentflow.engine.statuses import CONCLUDED, EffectStatus, Status
from agentflow.outside.models import call_of
from agentflow.privacy import scopes
from agentflow.privacy.families import Family, among, workflow_of
from agentflow.privacy.models import Hold, Periods, Tag
from approvals import models as approvals
from approvals.models import Kind, Obligation
from audit import clock
from audit.text import revealed


class Obstacles:
    """Reads all that bears on some families, in a few queries however many there are."""

    def __init__(self, families: Sequence[Family]) -> None:
        self.now = clock.now()
        self.periods = Periods.objects.in_bulk()
        self._holds = list(Hold.objects.filter(lifted_at=None).order_by("placed_at"))
        runs = among(run_id for family in families for run_id in family.members)
        self._tags: defaultdict[UUID, set[bytes]] = defaultdict(set)
        for tag in Tag.objects.filter(run__in=runs):
            self._tags[tag.run].add(bytes(tag.fingerprint))
        pending = Obligation.objects.filter(owner_id__in=runs, status=approvals.Status.PENDING)
        self._asking = dict(pending.values_list("owner_id", "kind"))
        unknown = Q(status__in=[EffectStatus.STARTED, EffectStatus.IN_DOUBT])
        # A person has said that it did not happen, but its worker may yet report that it did.
        may_land = Q(doubt__isnull=False, lands_by__gt=self.now) & ~Q(status__in=["done", "undone"])
        calls = Effect.objects.filter(unknown | may_land, run_id__in=runs, read_only=False)
        self._calling = dict(calls.values_list("run_id", "action"))

    def to_runs(self, family: Family, doomed: Sequence[Run]) -> list[str]:
        kept_for = [(workflow_of(run), run.updated_at) for run in family.above(doomed) if not run.erased_at]
        return _said(self.live_work(family, doomed), self.hold_on(family), self._minimum(kept_for))

    def to_obligation(self, obligation: Obligation) -> list[str]:
        hold = self.hold({obligation.id}, scopes.fingerprints(obligation.labels))
        if obligation.settled_at is None:
            return _said("It is still pending.", hold)
        if (call := call_of(obligation)) and call.status in (EffectStatus.STARTED, EffectStatus.IN_DOUBT):
            return _said("Its agent has taken the approval, and the outcome of the call is not known yet.", hold)
        valid_for = obligation.request["valid_for"] if obligation.status == approvals.Status.APPROVED else None
        lapses = obligation.settled_at + (valid_for or timedelta())
        in_use = f"Its approval can be used until {_minute(lapses)}." if valid_for and lapses > self.now else None
        in_use = None if call and call.status in CONCLUDED else in_use
        return _said(in_use, hold, self._minimum([(obligation.asked_by, obligation.settled_at)]))

    def live_work(self, family: Family, doomed: Sequence[Run]) -> str | None:
        """Any relative counts: a parent reads its children, a fork its original, and a rollback both."""
        going = {run.id for run in doomed}
        for run in family.members.values():
            is_going = run.id in going
            name = f"Run {str(run.id)[:8]}" + (f" (“{revealed(run.title)}”)" if len(family.members) > 1 else "")
            if self._asking.get(run.id) == Kind.IN_DOUBT:
                return f"{name} has a call in doubt, which an operator must settle first."
            if run.status == Status.FAILED:
                if not is_going and can_be_retried(family, run):
                    return f"{name} is related, and has failed. A retry would need this, so finish or cancel it first."
            elif not run.is_finished:
                related = "" if is_going else " related, and may need this. It is"
                return f"{name} is{related} still {run.status}: let it end, or cancel it."
            elif run.stand == Stand.CHILD:
                return f"{name} is still cancelling its children."
            if run.id in self._calling:
                return f"{name} called {self._calling[run.id]}, and the outcome may yet arrive."
            if run.id in self._asking:
                return f"{name} has a request that is still pending."
        return None

    def hold_on(self, family: Family) -> str | None:
        if not self._holds:
            return None
        labels = {tuple(run.labels.items()) for run in family.members.values()}
        marks = [*(scopes.fingerprints(dict(each)) for each in labels), *(self._tags[each] for each in family.members)]
        return self.hold(set(family.members), set().union(*marks))

    def hold(self, subjects: set[UUID], fingerprints: set[bytes]) -> str | None:
        for hold in self._holds:
            if hold.subject in subjects or bytes(hold.fingerprint or b"") in fingerprints:
                return f"It is under the legal hold {str(hold.id)[:8]}, which {hold.placed_by} placed."
        return None

    def _minimum(self, kept_for: Iterable[tuple[str, datetime]]) -> str | None:
        ends = [
            (since + timedelta(days=days), name, days)
            for name, since in kept_for
            if name in self.periods and (days := self.periods[name].minimum_days)
        ]
        if not ends or max(ends)[0] <= self.now:
            return None
        end, name, days = max(ends)
        return f"{name} has a minimum period of {days:,} day{'s' * (days != 1)}, which ends on {_minute(end)}."


def can_be_retried(family: Family, failed: Run) -> bool:
    return not any(run.is_finished for run in _parents(family, failed))


def _parents(family: Family, run: Run) -> Iterable[Run]:
    while run.parent_id:
        yield (run := family.members[run.parent_id])


def _said(*sentences: str | None) -> list[str]:
    return [each for each in sentences if each]


def _minute(moment: datetime) -> str:
    return f"{moment.day} {moment:%b %Y, %H:%M %Z}"
