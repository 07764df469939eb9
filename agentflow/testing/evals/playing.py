"""Playing one case in an empty database, and saying how it went."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from uuid import UUID

from django.db.models import Min

from agentflow.engine.costs import spending
from agentflow.engine.costs.spending import Total
from agentflow.engine.models import Cost, Run, Stand
from agentflow.engine.statuses import Status
from agentflow.evals import judging, moves
from agentflow.evals.cases import Case, Reply
from agentflow.evals.matching import Difference
from agentflow.evals.values import inside, shown
from agentflow.testing.bench import Bench
from agentflow.testing.evals import planting
from agentflow.testing.evals.sealing import Seal, Stop
from agentflow.testing.handles import Refused
from agentflow.testing.reading import Standing
from agentflow.workflow.errors import InvalidInput
from approvals import obligations, owners
from approvals.models import Kind, Obligation
from approvals.models import Status as Settled


@dataclass(frozen=True)
class Outcome:
    failures: list[Difference] = field(default_factory=list)
    trouble: str | None = None
    """Why the case could not be run."""
    cost: Total = field(default_factory=Total)
    models: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        return "error" if self.trouble else "failed" if self.failures else "passed"


def play(case: Case) -> Outcome:
    """The case has been checked. Call it on the main thread, which alone can be interrupted."""
    with _Stage() as stage:
        if case.now:
            stage.set_clock(case.now)
        try:
            run = planting.plant(case)
        except InvalidInput as error:
            return Outcome(trouble=f"The run cannot be started. {error}")
        seeded = run.seq, run.message_count
        seal = Seal(case, lambda: any(moves.moves_in(moves.history(Standing(run.id).run, seeded[0]))))
        stopped = None
        try:
            with seal.applied():
                stage.play(case, run.id, seal)
        except Stop as stop:
            stopped = stop
        costs = Cost.objects.all()
        models = sorted(set(costs.exclude(model="").values_list("model", flat=True)))
        if seal.trouble:
            return Outcome([], seal.trouble, spending.total(costs), models)
        failures = list(judging.judge(case, Standing(run.id).run, seeded, was_cut_short=stopped is not None))
        return Outcome(
            failures + ([stopped.why] if stopped and stopped.why else []), None, spending.total(costs), models
        )


class _Stage(Bench):
    """It also plays the people and the systems that a case's replies stand for."""

    def set_clock(self, moment: datetime) -> None:
        self._driver.move_clock(moment - self.now())

    def play(self, case: Case, run_id: UUID, seal: Seal) -> None:
        self.work()
        for index, reply in enumerate(case.replies):
            place = inside("replies", index)
            try:
                while not self._give(reply, run_id):
                    if not self._sleep(seal):
                        raise Stop(Difference(place, _awaited(reply), _standing(run_id)))
            except (Refused, InvalidInput) as refusal:
                raise Stop(Difference(place, "it to be taken", str(refusal).splitlines()[0])) from None
        while not case.ends_at_its_next_move and self._sleep(seal):
            pass

    def _sleep(self, seal: Seal) -> bool:
        seal.require_time()
        return self._pass_until(Run.objects.filter(stand=Stand.TIMER).aggregate(first=Min("wake_at"))["first"])

    def _pass_until(self, moment: datetime | None) -> bool:
        if moment is not None:
            self._move_clock_to(moment + timedelta(milliseconds=1))
            self.work()
        return moment is not None

    def _give(self, reply: Reply, run_id: UUID) -> bool:
        """False if nothing waits for it."""
        waiting = Run.objects.filter(status=Status.WAITING).order_by("created_at")
        if reply.signal is not None:
            for run in waiting:
                if reply.signal in {**run.move.get("signals", {}), **run.move.get("withdrawn_by", {})}:
                    self.signal(run.id, reply.signal, reply.payload)
                    return True
            return False
        pending = Standing(run_id).pending()
        request = next((each for each in pending if reply.title in (None, each.title)), None)
        if reply.timeout and request is None:
            listening = waiting.filter(stand=Stand.SIGNAL).aggregate(first=Min("wake_at"))["first"]
            return reply.title is None and self._pass_until(listening)
        if request is None:
            return False
        if reply.timeout:
            return self._pass_until(request.deadline) if len(pending) == 1 else self._expire_alone(request)
        if request.kind != (Kind.APPROVAL if reply.decision else Kind.QUESTION):
            return False
        self._decide(request, reply)
        return True

    def _expire_alone(self, request: Obligation) -> bool:
        """The clock would take the others along."""
        with owners.locked(request) as (trail, locked):
            obligations.settle(trail, locked, Settled.EXPIRED)
        self.work()
        return True

    def _decide(self, request: Obligation, reply: Reply) -> None:
        if reply.decision is None:
            self.decide(request.id, "answer", next(iter(reply.by), None), answer=reply.answer, comment=reply.comment)
            return
        edited = reply.edit and (request.request["arguments"] or {}) | reply.edit
        words = {"comment": reply.comment, "arguments": edited or None, "conditions": reply.conditions}
        for name in [*reply.by, None]:
            if Obligation.objects.get(id=request.id).is_pending:
                self.decide(request.id, reply.decision, name, **words)
                words = {"comment": ""}


def _awaited(reply: Reply) -> str:
    if reply.signal is not None:
        return f"a wait for the signal {reply.signal}"
    what = "a wait with a deadline" if reply.timeout else "a request to approve" if reply.decision else "a question"
    return what + (f", titled {shown(reply.title)}" if reply.title else "")


def _standing(run_id: UUID) -> str:
    standing = Standing(run_id)
    run, pending = standing.run, standing.pending()
    if pending:
        return f"the {pending[0].kind} {shown(pending[0].title)}"
    return f"that the run is {run.status}" + (f": {standing.error}" if standing.error else "")
