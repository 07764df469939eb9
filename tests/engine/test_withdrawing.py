"""A signal that takes a request back."""

import pytest

from agentflow import TryAgain
from agentflow.engine import controls, signals
from approvals.errors import Outdated
from audit.verification import verify
from tests.support.refunds import answering, define_refund
from tests.support.waiting import together


def define(**options):
    return define_refund(asking={"withdrawn_by": {"called-off": "declined"}}, **options)


def call_off(run):
    signals.send(run.id, "called-off", "Ordered by mistake", "sample-operator")


def is_withdrawn(run):
    state = run.read_state().value
    return (run.step, state["receipt"], state["decided_by"]) == ("declined", "Ordered by mistake", [])


def test_the_request_leaves_the_inbox_and_a_decision_on_it_is_refused(engine, cast):
    refund = define()
    run = engine.start(refund.workflow)
    [obligation] = engine.pending(run)
    call_off(run)
    with pytest.raises(Outdated, match="withdrawn"):
        engine.decide(obligation, cast.reviewer)
    assert (is_withdrawn(engine.work(run)), refund.calls, run.effects.get().status) == (True, [], "dropped")
    verify()


def test_one_that_came_early_means_that_nobody_is_asked(engine):
    run = engine.start(define().workflow, work=False)
    call_off(run)
    assert (is_withdrawn(engine.work(run)), "obligation.opened" in engine.kinds(run)) == (True, False)


@pytest.mark.parametrize("when", ["before a worker came", "while paused", "during the precondition", "in a backoff"])
def test_one_that_comes_after_the_approval_still_stops_a_call_that_has_not_happened(engine, cast, when):
    refund = define(
        bank=answering(TryAgain(), "paid"),
        precondition=lambda: when != "during the precondition" or not call_off(run),
        once=lambda order: order,
    )
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    if when == "while paused":
        controls.pause(run.id, "sample-operator")
        call_off(run)
        controls.resume(run.id, "sample-operator")
    elif when != "during the precondition":
        call_off(engine.work(run) if when == "in a backoff" else run)
    assert (is_withdrawn(engine.after(run, minutes=1)), len(refund.calls)) == (True, when == "in a backoff")


def test_one_that_comes_once_the_call_may_have_happened_only_queues(engine, cast):
    refund = define(bank=answering(OSError(), "paid"), idempotent=True)
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    call_off(run)
    assert (engine.after(run, minutes=1).step, run.signals.count()) == ("refunded", 1)


def test_a_deadline_that_has_passed_comes_first_even_if_nobody_noticed_it(engine):
    run = engine.start(define().workflow)
    engine.move_clock(days=3)
    call_off(run)
    assert engine.work(run).step == "expired"


def test_racing_with_the_approval_it_always_stops_the_call(engine, cast):
    refund, reviewer = define(), cast.reviewer
    for _ in range(8):
        run = engine.start(refund.workflow)
        [obligation] = engine.pending(run)
        together(lambda: engine.decide(obligation, reviewer), lambda: call_off(run))  # noqa: B023
        assert (is_withdrawn(engine.work(run)), refund.calls) == (True, [])


def test_one_that_comes_during_a_long_backoff_does_not_wait_for_its_end(engine, cast):
    run = engine.approve(engine.start(define(bank=answering(TryAgain(after=86_400))).workflow), cast.reviewer)
    call_off(run)
    assert is_withdrawn(engine.work(run))


def test_it_is_not_left_for_the_next_request_by_a_precondition_that_failed_at_the_same_time(engine, cast):
    run = engine.start(define(precondition=lambda: call_off(run)).workflow)
    assert is_withdrawn(engine.approve(run, cast.reviewer))


def test_of_two_that_came_too_late_and_just_in_time_the_older_is_taken_first(engine, cast):
    def bank(calls):
        call_off(run)
        raise TryAgain(after=3600)

    run = engine.start(define(bank=bank).workflow)
    engine.approve(run, cast.reviewer)
    signals.send(run.id, "called-off", "Said again", "sample-operator")
    assert (is_withdrawn(engine.work(run)), run.signals.count()) == (True, 1)
