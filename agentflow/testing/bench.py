"""The engine behind the harness: it plays the worker, the scheduler, the clock and the people, one at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import datetime, timedelta
from typing import Any, Self
from uuid import UUID

from django.db import connection
from django.db.models import Max, Min, Q
from pydantic import BaseModel

from agentflow.accounts import people
from agentflow.accounts.models import Account
from agentflow.accounts.roles import roles_of
from agentflow.engine import controls, scheduler, signals, starting
from agentflow.engine.models import Effect, Run
from agentflow.engine.repairs import retrying, rollback
from agentflow.engine.statuses import EffectStatus, Status
from agentflow.engine.transition import IllegalTransition
from agentflow.testing import storage
from agentflow.testing.crashing import Attempts, Boundaries
from agentflow.testing.driving import Crash, Driver, survives, turns
from agentflow.testing.handles import Refused
from agentflow.testing.reading import Standing
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import DefinitionError
from approvals import deciding, errors, freshness
from approvals.access import groups_of
from approvals.models import FOR_OPERATORS, Choice, Kind, Obligation
from audit import clock, codec
from audit.models import Event

__tracebackhide__ = True
_OPERATOR = "sample-operator"
_CONTROLS: dict[str, Callable[[UUID, str], object]] = {
    "pause": controls.pause,
    "resume": controls.resume,
    "cancel": controls.cancel,
    "retry": retrying.retry,
}
# A rollback's short naps are the engine's own, like a backoff.
_UNDER_WAY = Q(status__in=[Status.READY, Status.RUNNING]) | Q(
    status=Status.WAITING, rolls_back__isnull=False, wake_at__isnull=False
)


class Bench:
    def __init__(self) -> None:
        self.stand_ins = ExitStack()
        self._driver = Driver()
        self._boundaries = Boundaries()

    def __enter__(self) -> Self:
        storage.empty()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stand_ins.close()
        connection.close()

    @contextmanager
    def round(self, boundaries: Boundaries) -> Iterator[None]:
        """Begin afresh, with these boundaries. Stand-ins from before are kept, and the round's own end with it."""
        storage.empty()
        self._driver, self._boundaries, outer = Driver(), boundaries, self.stand_ins
        try:
            with ExitStack() as self.stand_ins, boundaries.watching():
                yield
        finally:
            self._boundaries, self.stand_ins = Boundaries(), outer

    def standing(self, run_id: UUID) -> Standing:
        return Standing(run_id)

    def describe(self, run_id: UUID) -> str:
        return Standing(run_id).in_brief() if Run.objects.filter(id=run_id).exists() else "a run that is gone"

    def run_ids(self) -> list[UUID]:
        return list(Run.objects.order_by("created_at").values_list("id", flat=True))

    def now(self) -> datetime:
        return clock.now()

    def work(self) -> None:
        """Until every run has ended or waits, skipping backoffs and dead workers' leases.

        Each run is taken as far as it goes before the next, so that a crash does not change their order.
        """
        unclaimable: set[UUID] = set()
        current = None
        for _ in turns():
            self._tick()
            if self._settle_what_a_crash_left():
                continue
            waiting = Run.objects.filter(_UNDER_WAY).exclude(id__in=unclaimable).order_by("created_at")
            run = (current and waiting.filter(id=current).first()) or waiting.first()
            if run is None:
                return
            current = run.id
            if self._move_clock_to(run.lease_until or run.not_before or run.wake_at) or run.status != Status.READY:
                continue
            with self._boundaries.process("the worker"):
                survived = self._driver.advance(run.id)
            if survived and waiting.filter(id=run.id, epoch=run.epoch, seq=run.seq).exists():
                unclaimable.add(run.id)

    def pass_time(self, duration: timedelta) -> None:
        self.work()
        end = clock.now() + duration
        for _ in turns():
            timer = Run.objects.aggregate(next=Min("wake_at"))["next"]
            deadline = Obligation.objects.filter(status="pending").aggregate(next=Min("deadline"))["next"]
            stop = min(filter(None, (timer, deadline, end)))
            self._move_clock_to(stop)
            self.work()
            if stop == end:
                return

    def start(self, workflow: Workflow[Any], beginning: starting.Beginning, *, key: str | None, **options: Any) -> UUID:
        self._ask(None, lambda: starting.start(workflow, beginning, started_by=people.OWNER, key=key, **options))
        # Looked up, because a crash may have swallowed the answer.
        started = Run.objects.filter(workflow=workflow.name, key=key).latest("created_at")
        self.work()
        return started.id

    def decide(self, obligation_id: UUID, choice: str, by: str | None, **words: Any) -> None:
        obligation = Obligation.objects.get(id=obligation_id)
        _require_kind(obligation, Kind.QUESTION if choice == Choice.ANSWER else Kind.APPROVAL)
        for _ in turns():
            account = _account(by or _sample_reviewer(obligation), "reviewer", obligation.reviewers[:1])
            self._vote(obligation, account, choice, **words)
            obligation = Obligation.objects.get(id=obligation_id)
            if by or not obligation.is_pending:
                break
            # The edit and the conditions are the first reviewer's. The others only agree.
            words = {"comment": words["comment"]}
        self.work()

    def answer(self, obligation_id: UUID, answer: object, by: str | None) -> None:
        if not isinstance(answer, Mapping | BaseModel):
            raise DefinitionError("answer takes the question's model, or a dictionary of its fields.")
        self.decide(obligation_id, Choice.ANSWER, by, answer=dict(answer))

    def settle(self, obligation_id: UUID, *, happened: bool, result: object, retry: bool) -> None:
        obligation = Obligation.objects.get(id=obligation_id)
        _require_kind(obligation, *FOR_OPERATORS)
        self._answer(obligation, happened=happened, result=result, retry=retry)
        self.work()

    def signal(self, run_id: UUID, name: str, payload: object) -> None:
        self._ask(run_id, lambda: signals.send(run_id, name, payload, _OPERATOR))
        self.work()

    def control(self, run_id: UUID, name: str) -> None:
        self._ask(run_id, lambda: _CONTROLS[name](run_id, _OPERATOR))
        self.work()

    def roll_back(self, run_id: UUID) -> UUID:
        self._ask(run_id, lambda: rollback.request(run_id, _OPERATOR))
        rolling_back = Run.objects.filter(rolls_back=run_id).latest("created_at")
        self.work()
        return rolling_back.id

    def _ask(self, run_id: UUID | None, request: Callable[[], object]) -> None:
        """As a client with an Idempotency-Key does: a request whose server died is made again, unless it committed."""
        commits = self._boundaries.commits
        try:
            with self._boundaries.process("the web server"):
                request()
        except Crash:
            if self._boundaries.commits == commits:
                self._ask(run_id, request)
        except (IllegalTransition, errors.Refused) as error:
            raise _refusal(str(error), run_id) from None

    def _vote(self, obligation: Obligation, account: Account, choice: str, **words: Any) -> None:
        # A test's reviewer has always just signed in.
        words["signed_in_at"] = clock.now() if freshness.demanded(obligation) else None
        self._ask(
            obligation.trail_id, lambda: deciding.decide(obligation.id, account, choice, obligation.digest, **words)
        )

    def _answer(self, doubt: Obligation, *, happened: bool, result: object, retry: bool) -> None:
        answer: dict[str, Any] = {"happened": happened}
        answer |= {} if result is None else {"result": codec.decode(codec.encode(result))}
        answer |= {"retry": True} if retry else {}
        for effect in Effect.objects.filter(doubt=doubt):
            if attempts := self._boundaries.calls.get(effect.key):
                attempts.unknown = False
        self._vote(doubt, _account(_OPERATOR, "operator", []), Choice.ANSWER, answer=answer)

    def _settle_what_a_crash_left(self) -> bool:
        """As an operator who looked would. A doubt that the action caused by raising is the scenario's own."""
        if not self._boundaries.crashed_at:
            return False
        for effect in Effect.objects.filter(status=EffectStatus.IN_DOUBT, doubt__status="pending"):
            attempts = self._boundaries.calls.get(effect.key) or Attempts()
            if effect.doubt and (attempts.results or not attempts.unknown):
                happened = bool(attempts.results)
                result = attempts.results[0] if happened else None
                self._answer(effect.doubt, happened=happened, result=result, retry=not happened)
                return True
        return False

    def _tick(self) -> None:
        """Until a turn changes nothing: a cancellation may go down one generation in each."""
        for _ in turns():
            newest = Event.objects.aggregate(Max("id"))
            with self._boundaries.process("the scheduler"):
                if survives(scheduler.tick) and Event.objects.aggregate(Max("id")) == newest:
                    return

    def _move_clock_to(self, moment: datetime | None) -> bool:
        if moment is None or (ahead := moment - clock.now()) <= timedelta():
            return False
        self._driver.move_clock(ahead)
        return True


def _require_kind(obligation: Obligation, *kinds: str) -> None:
    if obligation.kind not in kinds:
        how = {
            Kind.APPROVAL.value: "an approval: answer it with `approve` or `reject`",
            Kind.QUESTION.value: "a question: answer it with `answer`",
        }.get(obligation.kind, "not an approval: answer it with `settle`")
        raise _refusal(f"This request is {how}.", obligation.trail_id)


def _sample_reviewer(obligation: Obligation) -> str:
    """One who has not voted."""
    voted = {each.actor for each in obligation.current_decisions}
    return next(name for number in turns() if (name := f"sample-reviewer-{number + 1}") not in voted)


def _account(name: str, role: str, groups: list[str]) -> Account:
    account = Account.objects.filter(username__iexact=name).first()
    if account is None:
        return people.add(name, [role], groups)
    if role not in roles_of(account) or set(groups) - set(groups_of(account)):
        people.change(account, roles=[*roles_of(account), role], groups=[*groups_of(account), *groups], is_active=None)
    return account


def _refusal(why: str, run_id: UUID | None) -> Refused:
    return Refused(f"{why}\n{Standing(run_id).in_full()}" if run_id else why)
