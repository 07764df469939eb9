import threading
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime

import pytest
from django.db import IntegrityError, OperationalError, connection, transaction
from pydantic import BaseModel

from agentflow import NotDone, Retry, TryAgain, Workflow, action, done, perform
from agentflow.engine import controls, statements
from agentflow.engine.models import Effect, OnceKey
from agentflow.engine.repairs import retrying
from approvals import owners
from approvals.errors import Malformed, NotVisible
from audit.verification import verify
from tests.support.driving import Crash
from tests.support.refunds import SMALL, answering, define_refund, settle_doubt
from tests.support.waiting import in_background, together


def test_an_attempt_is_committed_before_the_call_and_no_connection_is_held_during_it(engine):
    def bank(calls):
        held = connection.connection is not None
        seen = in_background(lambda: Effect.objects.values_list("status", "attempts").get()).result()
        return repr((held, seen))

    run = engine.start(define_refund(bank=bank).workflow, SMALL)
    assert run.read_state().value["receipt"] == "(False, ('started', 1))"


def test_not_done_takes_the_failed_way_without_another_attempt(engine):
    refund = define_refund(bank=answering(NotDone("Account closed")))
    run = engine.start(refund.workflow, SMALL)
    assert (run.step, run.read_state().value["error"], len(refund.calls)) == ("not_done", "not_done", 1)


def test_not_done_with_no_failed_way_fails_the_run_and_a_retry_asks_again(engine, cast):
    refund = define_refund(bank=answering(NotDone("Account closed"), "ok"), failed=None)
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    assert (run.status, run.cause, run.ending["message"]) == ("failed", "not_done", "Account closed")

    retrying.retry(run.id, "sample-operator")
    assert (engine.work(run).status, len(refund.calls)) == ("waiting", 1)
    assert engine.approve(run, cast.reviewer).status == "completed"
    assert [key for *_, key in refund.calls] == [f"{run.id}-1", f"{run.id}-2"]


def test_try_again_backs_off_for_at_least_the_time_asked(engine):
    refund = define_refund(bank=answering(TryAgain("Busy", after=timedelta(minutes=10)), "ok"))
    run = engine.start(refund.workflow, SMALL)
    assert (engine.after(run, minutes=9).status, len(refund.calls)) == ("ready", 1)
    assert engine.advance(run).status == "ready"
    assert (engine.after(run, minutes=1).step, len(refund.calls)) == ("refunded", 2)


def test_attempts_that_did_nothing_run_out_into_the_failed_way(engine):
    refund = define_refund(bank=answering(TryAgain("Busy")), retry=Retry(attempts=3))
    run = engine.start(refund.workflow, SMALL)
    for _ in range(4):
        run = engine.after(run, minutes=10)
    assert (run.step, len(refund.calls), run.effects.get().status) == ("not_done", 3, "failed")


@pytest.mark.parametrize("mishap", [Crash(), TimeoutError(), SystemExit(1)])
def test_an_idempotent_call_of_unknown_outcome_is_repeated_with_the_same_key(engine, mishap):
    refund = define_refund(bank=answering(mishap, "ok"), idempotent=True)
    run = engine.start(refund.workflow, SMALL)
    engine.after(run, seconds=16)
    run = engine.after(run, seconds=2)
    assert (run.step, [key for *_, key in refund.calls]) == ("refunded", [f"{run.id}-1"] * 2)


@pytest.mark.parametrize("mishap", [Crash(), TimeoutError()])
def test_any_other_call_of_unknown_outcome_goes_to_a_person_and_is_never_repeated(engine, mishap):
    refund = define_refund(bank=answering(mishap))
    run = engine.after(engine.start(refund.workflow, SMALL), seconds=16)
    run = engine.after(run, days=4000)
    [doubt] = engine.pending(run)
    assert (run.status, run.effects.get().status, len(refund.calls)) == ("waiting", "in_doubt", 1)
    assert (doubt.kind, doubt.deadline, doubt.request["arguments"]["amount"]) == ("in_doubt", None, Decimal(10))


def test_a_key_is_not_trusted_past_its_lifetime(engine):
    refund = define_refund(bank=answering(TimeoutError(), "ok"), idempotent=True)
    run = engine.after(engine.start(refund.workflow, SMALL), hours=23)
    assert (run.effects.get().status, len(refund.calls)) == ("in_doubt", 1)


def test_a_refusal_after_an_unknown_attempt_does_not_make_the_effect_failed(engine):
    refund = define_refund(bank=answering(TimeoutError(), NotDone("No")), idempotent=True)
    run = engine.after(engine.start(refund.workflow, SMALL), seconds=2)
    assert (run.effects.get().status, len(refund.calls)) == ("in_doubt", 2)


def test_a_read_is_repeated_and_never_in_doubt(engine):
    refund = define_refund(bank=answering(Crash(), TimeoutError()), read_only=True, retry=Retry(attempts=3))
    run = engine.start(refund.workflow, SMALL)
    for _ in range(3):
        run = engine.after(run, minutes=1)
    assert (run.step, len(refund.calls), engine.pending(run)) == ("not_done", 3, [])


def test_a_doubt_is_settled_by_an_operator_alone(engine, cast):
    refund = define_refund(bank=answering(TimeoutError()))
    happened, did_not = (engine.start(refund.workflow, SMALL) for _ in range(2))
    with pytest.raises(NotVisible):
        settle_doubt(engine, happened, cast.reviewer, happened=True)

    happened = settle_doubt(engine, happened, cast.operator, happened=True, result="found-1")
    did_not = settle_doubt(engine, did_not, cast.operator, happened=False)

    assert (happened.step, happened.read_state().value["receipt"]) == ("refunded", "found-1")
    assert (did_not.step, did_not.read_state().value["error"]) == ("not_done", "did_not_happen")
    assert len(refund.calls) == 2


@pytest.mark.parametrize("overrun", ["lease", "timeout"])
def test_a_worker_that_lost_the_run_cannot_move_it_and_its_answer_is_kept(engine, overrun):
    calling, released = threading.Event(), threading.Event()
    timeout = timedelta(microseconds=1) if overrun == "timeout" else timedelta(hours=1)
    refund = define_refund(bank=lambda calls: (calling.set(), released.wait(30), "late-1")[-1], timeout=timeout)
    run = engine.start(refund.workflow, SMALL, work=False)
    frozen = in_background(lambda: engine.advance(run))
    assert calling.wait(30)

    engine.leases.enforce_timeouts()
    [doubt] = engine.pending(engine.after(run, seconds=16 if overrun == "lease" else 0))
    released.set()
    run = frozen.result(30)

    assert (run.status, run.step, len(refund.calls)) == ("waiting", "review", 1)
    assert [stage.result for stage in owners.owner_of(doubt).progress(doubt)] == ["late-1"]
    verify()


@pytest.mark.parametrize("landed", [True, False])
@pytest.mark.parametrize("commit", [1, 2, 3])
def test_a_commit_whose_answer_is_lost_is_made_exactly_once(engine, monkeypatch, commit, landed):
    refund = define_refund()
    run = engine.start(refund.workflow, SMALL, work=False)
    really_commit, commits = statements.commit, []

    def lose_the_connection_once(*arguments):
        commits.append(1)
        if len(commits) != commit:
            return really_commit(*arguments)
        if landed:
            really_commit(*arguments)
        raise OperationalError("server closed the connection unexpectedly")

    monkeypatch.setattr(statements, "commit", lose_the_connection_once)
    run = engine.advance(run)

    assert (run.status, len(refund.calls), run.read_state().value["receipt"]) == ("completed", 1, "receipt-1")
    assert verify().events == 6


@pytest.mark.parametrize("result", [object(), threading.Lock()])
def test_a_result_that_cannot_be_stored_stops_the_run_and_never_repeats_the_effect(engine, result):
    refund = define_refund(bank=lambda calls: result)
    run = engine.start(refund.workflow, SMALL)
    assert (run.status, run.cause, run.effects.get().status) == ("failed", "unstorable", "done")
    retrying.retry(run.id, "sample-operator")
    assert (engine.work(run).status, len(refund.calls)) == ("completed", 1)


def by_order(order):
    return order


def test_a_business_key_is_used_once_across_runs(engine):
    refund = define_refund(once=by_order)
    first, copy, other = (engine.start(refund.workflow, {**SMALL, "order": order}) for order in ("A", "A", "B"))
    assert [run.step for run in (first, copy, other)] == ["refunded", "not_done", "refunded"]
    assert (copy.read_state().value["error"], [order for order, *_ in refund.calls]) == ("duplicate", ["A", "B"])


def test_of_two_copies_the_first_approved_runs_even_if_a_worker_takes_the_second_first(engine, cast):
    refund = define_refund(once=by_order)
    second, first = (engine.start(refund.workflow, {"amount": amount}) for amount in ("200", "100"))
    for run in (first, second):
        engine.decide(engine.pending(run)[0], cast.reviewer)

    assert engine.advance(second).stand == "once"
    engine.work()

    assert [amount for _, amount, _ in refund.calls] == [100]
    assert engine.fresh(second).read_state().value["error"] == "duplicate"


def test_a_copy_runs_after_all_if_the_holder_of_the_key_turns_out_not_to_have_happened(engine, cast):
    refund = define_refund(once=by_order, bank=answering(TimeoutError(), "ok"))
    holder, copy = (engine.start(refund.workflow, SMALL) for _ in range(2))
    assert (copy.status, len(refund.calls)) == ("waiting", 1)
    settle_doubt(engine, holder, cast.operator, happened=False)
    assert (engine.fresh(copy).step, len(refund.calls)) == ("refunded", 2)


def test_a_cancelled_run_lets_its_business_key_go(engine, cast):
    refund = define_refund(once=by_order)
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    assert OnceKey.objects.count() == 1
    controls.cancel(run.id, "sample-operator")
    assert engine.start(refund.workflow, SMALL).step == "refunded"


def test_workers_racing_for_one_business_key_make_one_call(engine):
    refund = define_refund(once=by_order)
    runs = [engine.start(refund.workflow, SMALL, work=False) for _ in range(6)]
    together(*(lambda run=run: engine.advance(run) for run in runs))
    engine.work()
    assert len(refund.calls) == 1
    assert sorted(engine.fresh(run).step for run in runs) == ["not_done"] * 5 + ["refunded"]


@pytest.mark.parametrize(("bank", "forbidden"), [("ok", "intended"), (TimeoutError(), "started")])
def test_the_database_refuses_to_reopen_an_effect(engine, bank, forbidden):
    engine.start(define_refund(bank=answering(bank)).workflow, SMALL)
    with pytest.raises(IntegrityError, match="cannot go from"), transaction.atomic():
        Effect.objects.update(status=forbidden)


def test_a_retry_after_a_refused_call_does_not_apply_the_step_twice(engine):
    refund = define_refund(bank=answering(NotDone("No"), NotDone("Still no"), "ok"), failed=None)
    step = refund.workflow.steps.pop("review")

    @refund.workflow.step(to=step.to)
    def review(state, ctx):
        state.amount += 5
        return step.function(state, ctx)

    run = engine.start(refund.workflow, SMALL)
    for _ in range(2):
        retrying.retry(run.id, "sample-operator")
        run = engine.work(run)
    assert ([amount for _, amount, _ in refund.calls], run.read_state().value["amount"]) == ([15, 15, 15], 15)
    verify()


@pytest.mark.parametrize(
    ("header", "minutes"),
    [
        ("600", 10),
        ("a date", 10),
        ("inf", 30 * 24 * 60),
        *((junk, 0) for junk in ("", "soon", "nan", "-5", "Sun, 06 Nov 1994 08:49:37 GMT")),
    ],
)
def test_try_again_takes_a_retry_after_header_as_it_came(engine, header, minutes):
    if header == "a date":
        header = format_datetime(datetime.now(UTC) + timedelta(minutes=10), usegmt=True)
    run = engine.start(define_refund(bank=answering(TryAgain(after=header), "ok")).workflow, SMALL, work=False)
    run = engine.advance(run)
    assert (round((run.not_before - run.updated_at) / timedelta(minutes=1)), run.effects.get().status) == (
        minutes,
        "intended",
    )


def test_the_backoff_doubles_up_to_its_longest_and_is_spread():
    retry = Retry(first_delay=timedelta(seconds=4), longest_delay=timedelta(seconds=20))
    for attempt, longest in enumerate([4, 8, 16, 20, 20], 1):
        delays = {retry.delay_after(attempt).total_seconds() for _ in range(20)}
        assert len(delays) > 1 and 0.75 * longest <= min(delays) and max(delays) <= longest


def test_a_stopping_worker_still_records_an_outcome_across_a_lost_connection(engine, monkeypatch):
    really_commit = statements.commit

    def lose_the_connection(*arguments):
        monkeypatch.setattr(statements, "commit", really_commit)
        raise OperationalError("server closed the connection unexpectedly")

    def bank(calls):
        engine.leases.draining.set()
        monkeypatch.setattr(statements, "commit", lose_the_connection)
        return "paid"

    run = engine.advance(engine.start(define_refund(bank=bank).workflow, SMALL, work=False))
    assert (run.status, run.step, run.effects.get().outcome) == ("ready", "refunded", {"result": "paid"})


def test_a_call_that_lands_after_it_was_written_off_takes_its_business_key_back(engine, cast):
    calling, released = threading.Event(), threading.Event()
    refund = define_refund(once=by_order, bank=lambda calls: (calling.set(), released.wait(30), "late")[-1])
    run = engine.start(refund.workflow, SMALL, work=False)
    frozen = in_background(lambda: engine.advance(run))
    assert calling.wait(30)
    settle_doubt(engine, engine.after(run, seconds=16), cast.operator, happened=False)
    released.set()
    frozen.result(30)
    assert (engine.start(refund.workflow, SMALL).read_state().value["error"], len(refund.calls)) == ("duplicate", 1)


class Receipt(BaseModel):
    id: str
    fee: Decimal


@pytest.mark.parametrize("wrong", ["pay-77", None, {"id": "pay-77"}])
def test_the_result_that_settles_a_doubt_must_be_of_the_actions_type(engine, cast, wrong):
    @action
    def wire() -> Receipt:
        raise ConnectionError

    flow = Workflow("wire", state=Receipt, start="send")
    flow.step(name="send", to="end")(lambda state, ctx: perform(wire.call(), then="end"))
    flow.step(name="end")(lambda state, ctx: done(f"{ctx.result.id} {ctx.result.fee}"))
    run = engine.start(flow, {"id": "", "fee": 0})

    with pytest.raises(Malformed, match="Give a JSON object with id, fee"):
        settle_doubt(engine, run, cast.operator, happened=True, result=wrong)
    run = settle_doubt(engine, run, cast.operator, happened=True, result='{"id": "pay-77", "fee": 0.10}')
    assert run.ending == {"note": "pay-77 0.10"}
