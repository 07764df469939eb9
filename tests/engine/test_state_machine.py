"""Random histories on the real engine and database, each held to `run_model` after every move.

AGENTFLOW_TEST_HISTORIES=2000 tries that many fresh ones, in place of the few seeded ones.
"""

import itertools
import os
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from pydantic import BaseModel

from agentflow import NotDone, Retry, TryAgain, Workflow, action, ask, done, goto, wait_for
from agentflow.accounts import people
from agentflow.engine import controls, scheduler, signals
from agentflow.engine.repairs import retrying
from agentflow.engine.transition import IllegalTransition
from approvals.errors import Malformed, Outdated
from approvals.models import Obligation
from audit import verification
from tests.support import run_model, storage
from tests.support.driving import Crash, Engine
from tests.support.run_model import CALL_FAULTS, STEP_FAULTS, Model, Refusal

NO_WORKER = "no worker comes"
REVIEWERS = ["sample-first", "sample-second"]
RAISES = {"dies": Crash, "times": TimeoutError, "refused": NotDone, "busy": TryAgain}
kinds = st.sampled_from(["plain", "idempotent", "reconciled"])
models = st.tuples(kinds, st.sampled_from([1, 1, 2]), st.booleans())
faults = st.sampled_from([None, *CALL_FAULTS, *STEP_FAULTS])
turns = st.just(NO_WORKER) | faults
"""Whether a worker comes after a move, and what befalls it."""
spans = st.sampled_from([1, 1, 2, 4])
meddling = st.sampled_from([None, None, None, "order", "order", "withdraw", "pause", "cancel"])
legs = st.tuples(st.sampled_from([*CALL_FAULTS, None, NO_WORKER]), st.booleans(), spans, meddling)
courses = st.lists(legs, min_size=2, max_size=6)


class Orders(BaseModel):
    heard: list[int] = []
    receipts: list[str] = []


class World:
    """A bank that honours keys only if the action says so, and the fault that is due."""

    def __init__(self, honours_keys):
        self.honours_keys, self.fault, self.requests, self.payments = honours_keys, None, [], []

    def pay(self, order: int, *, idempotency_key: str) -> str:
        fault = self.fault if self.fault in CALL_FAULTS else None
        self.requests.append(order)
        is_repeat = self.honours_keys and (order, idempotency_key) in self.payments
        if (fault is None or fault.endswith(" paid")) and not is_repeat:
            self.payments.append((order, idempotency_key))
        if fault:
            raise RAISES[fault.split()[0]]
        return f"receipt {order}"

    def find(self, order, idempotency_key):
        return f"receipt {order}" if (order, idempotency_key) in self.payments else None

    def disturb_step(self):
        if self.fault in STEP_FAULTS:
            raise Crash if self.fault == "step dies" else ValueError


def define(model, world):
    pay = action(
        idempotent=model.kind == "idempotent",
        reconcile=world.find if model.kind == "reconciled" else None,
        key_lifetime=timedelta(hours=run_model.KEY_LIFETIME),
        retry=Retry(1000, first_delay=timedelta(minutes=20), longest_delay=timedelta(minutes=20)),
    )(world.pay)
    orders = Workflow("orders", state=Orders, start="listen")
    step = orders.step(to=["listen", "review", "paid"], retry=Retry(attempts=1))

    @step
    def listen(state, ctx):
        world.disturb_step()
        return wait_for("order", then="review", timeout=timedelta(hours=run_model.LISTENS_FOR), timed_out="listen")

    @step
    def review(state, ctx):
        state.heard.append(ctx.result)
        world.disturb_step()
        return ask(
            pay.call(ctx.result),
            title="Pay",
            reviewers="finance",
            quorum=model.quorum,
            timeout=timedelta(hours=run_model.ASKS_FOR),
            valid_for=timedelta(hours=run_model.VALID_FOR),
            approved="paid",
            rejected="listen",
            timed_out="listen",
            failed="listen" if model.has_failed_way else None,
            withdrawn_by={"withdraw": "listen"},
        )

    @step
    def paid(state, ctx):
        state.receipts.append(ctx.result)
        world.disturb_step()
        return done() if len(state.receipts) == run_model.PAYMENTS else goto("listen")

    return orders


class Histories(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        storage.empty()
        self.engine = Engine()
        self.reviewers = {name: people.add(name, ["reviewer"], ["finance"]) for name in REVIEWERS}
        self.operator = people.add("sample-operator", ["operator"])

    @initialize(model=models, course=courses)
    def begin(self, model, course):
        self.start(model)
        self.go_on(course, model)

    def start(self, model):
        self.model, self.world = Model(*model), World(honours_keys=model[0] == "idempotent")
        self.run = self.engine.start(define(self.model, self.world), work=False)
        self.numbers, self.sent, self.votes = itertools.count(1), [], {}
        self.signal("order", None)

    @rule(course=courses, another=models)
    def go_on(self, course, another):
        """Give the run what it needs, a few times over. By chance alone, few histories would get far into a call."""
        for turn, retry, hours, meddle in course:
            model = self.model
            if model.in_doubt:
                self.settle_truthfully(retry, turn)
            elif model.is_over:
                self.start(another)
            elif model.worker_is_dead or model.backing_off:
                self.pass_time(hours, turn)
            elif model.status in ("paused", "failed"):
                self.control("resume" if model.status == "paused" else "retry", turn)
            elif model.needs == "approval":
                self.decide(next(name for name in REVIEWERS if name not in model.call.votes), "approve", turn)
            elif model.needs == "signal":
                self.signal("order", turn)
            else:
                self.work(turn)
            if meddle:
                (self.control if meddle in ("pause", "cancel") else self.signal)(meddle, NO_WORKER)
            self.agrees_with_the_model()

    def both(self, real, modelled, turn):
        """The engine must refuse exactly what the model does."""
        try:
            modelled()
        except Refusal:
            with pytest.raises((IllegalTransition, Outdated, Malformed)):
                real()
        else:
            real()
        self.work(turn)

    @precondition(lambda self: self.model.status == "ready")
    @rule(fault=faults)
    def work(self, fault):
        if fault != NO_WORKER:
            self.world.fault = fault
            self.engine.advance(self.run)
            self.model.work(fault)

    @rule(hours=spans, turn=turns)
    def pass_time(self, hours, turn):
        self.engine.move_clock(hours=hours)
        self.both(scheduler.tick, lambda: self.model.pass_time(hours), turn)

    @precondition(lambda self: self.model.heard)
    @rule(name=st.sampled_from(REVIEWERS), choice=st.sampled_from(["approve", "reject"]), turn=turns)
    def decide(self, name, choice, turn):
        """On the newest request, which may be long settled."""
        request = Obligation.objects.filter(owner_id=self.run.id, kind="approval").order_by("created_at").last()
        if request is None:
            return
        votes = self.votes.setdefault((request.request["arguments"]["order"], request.id), set())

        def vote():
            self.engine.decide(request, self.reviewers[name], choice)
            votes.add((name, choice))

        is_repeat = (name, choice) in votes
        self.both(vote, lambda: is_repeat or self.model.decide(name, choice), turn)

    @precondition(lambda self: self.model.in_doubt)
    @rule(retry=st.booleans(), turn=turns)
    def settle_truthfully(self, retry, turn):
        [doubt] = self.engine.pending(self.run)
        order = doubt.request["arguments"]["order"]
        happened = order in dict(self.world.payments)
        answer = {"happened": True, "result": f"receipt {order}"} if happened else {"happened": False, "retry": retry}
        self.both(
            lambda: self.engine.decide(doubt, self.operator, "answer", answer=answer),
            lambda: self.model.settle(happened, retry and not happened),
            turn,
        )

    @rule(name=st.sampled_from(["order", "order", "order", "withdraw"]), turn=turns)
    def signal(self, name, turn):
        number = next(self.numbers)

        def send():
            signals.send(self.run.id, name, number, "sample-operator")
            self.sent += [number] if name == "order" else []

        self.both(send, lambda: self.model.signal(name, number), turn)

    @rule(name=st.sampled_from(["pause", "resume", "retry", "cancel"]), turn=turns)
    def control(self, name, turn):
        control = retrying.retry if name == "retry" else getattr(controls, name)
        self.both(lambda: control(self.run.id, "sample-operator"), getattr(self.model, name), turn)

    @invariant()
    def agrees_with_the_model(self):
        run, model = self.engine.fresh(self.run), self.model
        state = run.read_state().value
        pending = list(Obligation.objects.filter(owner_id=run.id, status="pending").values_list("kind", flat=True))
        assert (run.status, run.step, pending) == (model.status, model.step, model.pending)
        assert (self.world.requests, state["heard"]) == (model.reached_bank, model.heard)

        # These hold whatever the model says.
        paid = [order for order, _ in self.world.payments]
        assert len(paid) == len(set(paid)), "Something was paid twice."
        assert set(self.world.requests) <= self.approved(), "Something reached the bank without approval."
        assert state["heard"] == self.sent[: len(state["heard"])], "Signals are consumed once each, and in order."
        assert state["receipts"] == [f"receipt {order}" for order in paid][: len(state["receipts"])]
        assert len(paid) - len(state["receipts"]) <= 1, "A payment was lost."

    def approved(self):
        return {
            order
            for (order, _), votes in self.votes.items()
            if len(votes) >= self.model.quorum and all(choice == "approve" for _, choice in votes)
        }

    def teardown(self):
        verification.verify()


def test_the_engine_does_what_the_model_predicts(database):
    histories = int(os.environ.get("AGENTFLOW_TEST_HISTORIES", 0))
    chosen = settings(
        max_examples=histories or 35,
        derandomize=not histories,
        # Shrinking takes minutes, so only a run that someone asked for does it.
        phases=[Phase.generate, Phase.shrink] if histories else [Phase.generate],
        stateful_step_count=15,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Histories, settings=chosen)
