import itertools

import pytest
from django.db import IntegrityError, transaction

from agentflow.engine import controls
from agentflow.engine.models import Effect, Run
from agentflow.engine.repairs import retrying
from agentflow.engine.statuses import RUN_TRANSITIONS
from agentflow.engine.transition import IllegalTransition
from approvals.errors import Outdated
from approvals.models import Obligation
from audit import clock
from audit.verification import verify
from tests.support import storage
from tests.support.driving import Crash
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, together

SMALL = {"amount": "10"}


def meanwhile(control):
    in_background(lambda: control(Run.objects.get().id, "sample-operator")).result()


def interrupted_in_its_step(control):
    refund = define_refund()
    step = refund.workflow.steps["review"]
    del refund.workflow.steps["review"]
    refund.workflow.step(name="review", to=step.to)(lambda state, ctx: meanwhile(control) or step.function(state, ctx))
    return refund


def test_the_database_allows_exactly_the_transitions_of_the_table(engine):
    engine.start(define_refund().workflow, work=False)
    now, allowed = clock.now(), set()

    def become(status):
        Run.objects.update(
            status=status, lease_until=now if status == "running" else None, ring_at=now if status == "ready" else None
        )

    for old, new in itertools.permutations(RUN_TRANSITIONS, 2):
        with storage.past_the_triggers():
            become(old)
        try:
            with transaction.atomic():
                become(new)
            allowed.add(f"{old}>{new}")
        except IntegrityError:
            continue

    assert allowed == {
        *("ready>running", "running>ready", "running>waiting", "waiting>ready", "running>completed"),
        *("ready>failed", "running>failed", "failed>ready"),
        *("ready>paused", "running>paused", "waiting>paused", "paused>ready", "paused>waiting"),
        *(f"{status}>cancelled" for status in ("ready", "running", "waiting", "paused", "failed")),
    }


def test_a_pause_during_a_step_keeps_its_call_from_starting_until_it_is_resumed(engine):
    refund = interrupted_in_its_step(controls.pause)
    run = engine.start(refund.workflow, SMALL)
    assert (run.status, run.effects.get().status, refund.calls) == ("paused", "intended", [])
    controls.resume(run.id, "sample-operator")
    assert (engine.work(run).status, len(refund.calls)) == ("completed", 1)


@pytest.mark.parametrize("amount", ["10", "100"])
def test_a_cancel_during_a_step_discards_its_move(engine, amount):
    refund = interrupted_in_its_step(controls.cancel)
    run = engine.start(refund.workflow, {"amount": amount})
    assert (run.status, refund.calls, Effect.objects.count(), Obligation.objects.count()) == ("cancelled", [], 0, 0)


@pytest.mark.parametrize(("control", "status"), [(controls.cancel, "cancelled"), (controls.pause, "paused")])
def test_a_call_in_flight_is_recorded_before_the_run_stops(engine, control, status):
    run = engine.start(define_refund(bank=lambda calls: meanwhile(control) or "paid").workflow, SMALL)
    assert (run.status, run.effects.get().outcome) == (status, {"result": "paid"})
    verify()


def test_a_resumed_run_goes_back_to_waiting(engine):
    run = engine.start(define_refund().workflow)
    assert [control(run.id, "sample-operator").status for control in (controls.pause, controls.resume)] == [
        "paused",
        "waiting",
    ]


def test_cancelling_withdraws_the_approval(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    [obligation] = engine.pending(run)
    controls.cancel(run.id, "sample-operator")
    with pytest.raises(Outdated, match="withdrawn"):
        engine.decide(obligation, cast.reviewer)
    assert (engine.work(run).status, run.effects.get().status, refund.calls) == ("cancelled", "dropped", [])


@pytest.mark.parametrize("idempotent", [True, False])
def test_cancelling_a_run_whose_worker_died_in_a_call_leaves_a_doubt_open(engine, cast, idempotent):
    def bank(calls):
        raise Crash

    refund = define_refund(bank=bank, idempotent=idempotent)
    run = engine.start(refund.workflow, SMALL)
    assert controls.cancel(run.id, "sample-operator").status == "running"
    run = engine.after(run, seconds=16)
    [doubt] = engine.pending(run)
    assert (run.status, doubt.kind, len(refund.calls)) == ("cancelled", "in_doubt", 1)

    engine.decide(doubt, cast.operator, "answer", answer={"happened": True})
    assert (engine.work(run).status, run.effects.get().status) == ("cancelled", "done")


def test_a_cancel_racing_an_approval_never_deadlocks_or_pays(engine, cast):
    refund, reviewer = define_refund(), cast.reviewer
    for _ in range(10):
        run = engine.start(refund.workflow)
        [obligation] = engine.pending(run)
        cancelled, decided = together(
            lambda run=run: controls.cancel(run.id, "sample-operator"),
            lambda obligation=obligation: engine.decide(obligation, reviewer),
        )
        assert isinstance(decided, Obligation | Outdated)
        assert (cancelled.status, engine.work(run).effects.get().status, refund.calls) == ("cancelled", "dropped", [])
    verify()


@pytest.mark.parametrize("control", [controls.pause, controls.resume, controls.cancel, retrying.retry])
def test_a_completed_run_refuses_every_control(engine, control):
    run = engine.start(define_refund().workflow, SMALL)
    with pytest.raises(IllegalTransition, match="completed"):
        control(run.id, "sample-operator")
