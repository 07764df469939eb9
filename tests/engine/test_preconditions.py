"""Calls that have gone out of date, and runs that go round because of them or for no reason at all."""

from datetime import timedelta

import pytest
from django.db import connection
from pydantic import BaseModel

from agentflow import NotDone, Retry, TryAgain, Workflow, action, done, goto, perform, sleep
from agentflow.engine import controls
from agentflow.engine.repairs import retrying
from agentflow.engine.worker import holding
from tests.support.refunds import SMALL, answering, define_refund
from tests.support.waiting import in_background


class Round(BaseModel):
    n: int = 0


def circle(function, **options):
    flow = Workflow("circle", state=Round, start="go", **options)
    flow.step(name="go", to="go")(function)
    return flow


def error_of(run):
    return run.read_state().value["error"]


@pytest.mark.parametrize("no", [False, None, NotDone("It has shipped.")])
def test_nothing_runs_if_the_world_moved_on_while_the_reviewer_decided(engine, cast, no):
    now = [True]
    refund = define_refund(precondition=lambda order: answering(*now)([order]), once=lambda order: order)
    run = engine.start(refund.workflow)
    now[0] = no
    assert (error_of(engine.approve(run, cast.reviewer)), refund.calls) == ("precondition", [])
    now[0] = True
    assert engine.start(refund.workflow, SMALL).step == "refunded"


def test_without_a_failed_way_the_run_says_why_and_a_retry_asks_again(engine, cast):
    def precondition():
        raise NotDone("It has shipped.")

    run = engine.approve(engine.start(define_refund(precondition=precondition, failed=None).workflow), cast.reviewer)
    assert (run.cause, run.ending["message"]) == ("precondition", "It has shipped.")
    retrying.retry(run.id, "sample-operator")
    assert len(engine.pending(engine.work(run))) == 1


def test_it_is_checked_with_the_typed_arguments_and_no_connection(engine):
    seen = []
    refund = define_refund(precondition=lambda amount: not seen.append((repr(amount), connection.connection)))
    assert (engine.start(refund.workflow, SMALL).step, seen) == ("refunded", [("Decimal('10')", None)])


def test_it_is_checked_again_after_a_backoff_and_after_a_pause(engine):
    checks = []

    def precondition():
        checks.append(1)
        if len(checks) == 2:
            controls.pause(run.id, "sample-operator")
        return len(checks) < 3

    refund = define_refund(bank=answering(TryAgain()), precondition=precondition)
    run = engine.start(refund.workflow, SMALL, work=False)
    assert engine.after(engine.work(run), minutes=1).status == "paused"
    controls.resume(run.id, "sample-operator")
    assert (error_of(engine.work(run)), len(refund.calls)) == ("precondition", 1)


def test_it_is_not_checked_once_the_call_itself_may_have_moved_the_world(engine):
    refund = define_refund(bank=answering(OSError(), "paid"), idempotent=True, precondition=lambda: not refund.calls)
    assert engine.after(engine.start(refund.workflow, SMALL), minutes=1).step == "refunded"


def test_one_that_cannot_be_checked_is_tried_again_and_then_nothing_runs(engine):
    checks = []
    refund = define_refund(precondition=lambda: checks.append(1) or 1 / 0, retry=Retry(3))
    run = engine.start(refund.workflow, SMALL)
    for _ in range(4):
        run = engine.after(run, minutes=1)
    assert (error_of(run), len(checks), refund.calls) == ("error", 3, [])


def test_one_that_is_slower_than_the_time_slice_still_lets_the_call_start(engine, monkeypatch):
    def precondition():
        later = holding.time.monotonic() + 6
        monkeypatch.setattr(holding, "time", type("Clock", (), {"monotonic": staticmethod(lambda: later)}))
        return True

    refund = define_refund(precondition=precondition)
    engine.advance(engine.start(refund.workflow, SMALL, work=False))
    assert len(refund.calls) == 1


def test_an_approval_does_not_outlive_its_validity_through_backoffs(engine, cast):
    refund = define_refund(bank=answering(TryAgain(after=timedelta(days=2)), "paid"))
    run = engine.after(engine.approve(engine.start(refund.workflow), cast.reviewer), days=2)
    assert (error_of(run), len(refund.calls)) == ("lapsed", 1)


def test_asking_again_and_again_for_a_call_that_is_always_stale_fails_for_want_of_progress(engine, cast):
    refund = define_refund(precondition=lambda: False, failed="review")
    refund.workflow.steps["review"].__dict__["to"] += ("review",)
    run = engine.start(refund.workflow)
    for _ in range(5):
        run = engine.approve(run, cast.reviewer)
    assert (run.status, run.cause, engine.pending(run)) == ("failed", "no_progress", [])
    retrying.retry(run.id, "sample-operator")
    assert engine.work(run).status == "waiting"


@pytest.mark.parametrize(("succeeds_every", "ending"), [(1000, ("no_progress", 50)), (20, ("", 120))])
def test_replanning_with_ever_new_calls_is_stopped_unless_some_succeed(engine, succeeds_every, ending):
    deploy = action(name="deploy", precondition=lambda n: n % succeeds_every == 0)(lambda n: None)

    def go(state, ctx):
        state.n += 1
        return done() if state.n == 120 else perform(deploy.call(state.n), then="go", failed="go")

    run = engine.start(circle(go))
    assert (run.cause, run.read_state().value["n"]) == ending


def test_steps_that_go_round_and_change_nothing_fail_by_name(engine):
    run = engine.start(circle(lambda state, ctx: goto("go")))
    assert (run.cause, run.step_count) == ("no_progress", 101)


@pytest.mark.thorough
def test_polling_with_a_sleep_between_is_not_going_round(engine):
    run = engine.start(circle(lambda state, ctx: sleep(timedelta(hours=1), then="go")))
    for _ in range(105):
        run = engine.after(run, hours=1)
    assert (run.status, run.step_count) == ("waiting", 106)


def test_a_run_stops_at_its_limit_of_steps_and_a_retry_gives_it_as_many_again(engine):
    def go(state, ctx):
        state.n += 1
        return goto("go")

    run = engine.start(circle(go, max_steps=10))
    assert (run.cause, "max_steps of 10" in run.ending["message"]) == ("limit", True)
    retrying.retry(run.id, "sample-operator")
    assert engine.work(run).read_state().value == {"n": 20}


def test_one_that_hangs_loses_the_run_and_its_late_yes_starts_nothing(engine):
    def precondition():
        in_background(engine.leases.enforce_timeouts).result()
        return True

    refund = define_refund(precondition=precondition, timeout=timedelta(microseconds=1), retry=Retry(2))
    run = engine.after(engine.start(refund.workflow, SMALL), minutes=1)
    assert (error_of(run), refund.calls) == ("error", [])
