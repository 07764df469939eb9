import math
from contextlib import contextmanager
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
from django.db import connections

from agentflow import DefinitionError, NotDone, Retry, TryAgain, Workflow, action, done, perform, sleep
from agentflow.engine import controls, recovery, signals
from agentflow.engine.repairs import retrying
from agentflow.engine.reviews import choices
from agentflow.engine.worker import holding
from approvals.errors import Malformed, Outdated
from audit.verification import verify
from tests.support.driving import Crash
from tests.support.refunds import SMALL, Refund, answering, define_refund, frozen_in_its_call, settle_doubt

MINUTE = timedelta(minutes=1)
MISHAPS = [ConnectionResetError(), Crash()]


def world(*answers):
    """A reconcile that gives these answers in turn. `.asked` holds what it was given."""

    def reconcile(order, idempotency_key):
        reconcile.asked.append((order, idempotency_key))
        return answering(*answers)(reconcile.asked)

    reconcile.asked = []
    return reconcile


def sending(returns, answer):
    """A workflow whose one call, of that return type, times out, and whose reconcile gives that answer."""

    def send():
        raise TimeoutError

    send.__annotations__["return"] = returns
    call = action(reconcile=lambda: answer)(send).call()
    flow = Workflow("flow", state=Refund, start="go")
    flow.step(name="go", to="end")(lambda state, ctx: perform(call, then="end"))
    flow.step(name="end")(lambda state, ctx: done(repr(ctx.result)))
    return flow


def receipt(run):
    return run.read_state().value["receipt"]


@pytest.mark.parametrize("mishap", MISHAPS)
def test_the_worlds_yes_counts_at_once_and_the_call_is_not_repeated(engine, mishap):
    reconcile = world("found")
    refund = define_refund(bank=answering(mishap), reconcile=reconcile)
    run = engine.after(engine.start(refund.workflow, SMALL), seconds=16)
    assert (receipt(run), reconcile.asked, len(refund.calls)) == ("found", [("A-1", refund.calls[0][2])], 1)
    verify()


@pytest.mark.parametrize("no", [NotDone(), None, False])
@pytest.mark.parametrize("mishap", MISHAPS)
def test_the_worlds_no_counts_only_after_the_actions_timeout(engine, mishap, no):
    refund = define_refund(bank=answering(mishap, "second"), reconcile=world(no), timeout=MINUTE)
    run = engine.start(refund.workflow, SMALL)
    for _ in range(6):
        assert (engine.after(run, seconds=10).step, len(refund.calls)) == ("review", 1)
    engine.after(run, seconds=7)
    assert (receipt(engine.after(run, seconds=2)), len(refund.calls)) == ("second", 2)


def test_the_time_that_an_attempt_may_take_to_begin_counts_on_top_of_its_timeout(engine):
    effect = engine.start(define_refund(timeout=MINUTE).workflow, SMALL).effects.get()
    assert effect.lands_by - effect.started_at == MINUTE + timedelta(seconds=6)


def test_a_call_that_lands_after_an_early_no_is_found(engine):
    refund = define_refund(bank=answering(TimeoutError()), reconcile=world(NotDone(), "landed"), timeout=MINUTE)
    run = engine.after(engine.start(refund.workflow, SMALL), seconds=2)
    assert (receipt(run), len(refund.calls)) == ("landed", 1)


def test_a_no_that_was_asked_for_before_the_timeout_does_not_count_for_arriving_after_it(engine):
    def slow_no():
        engine.move_clock(minutes=2)
        # Another event has the worker commit under a lock, and so read the clock again.
        signals.send(run.id, "news", None, "sample-operator")

    answers = iter([slow_no, lambda: "landed"])
    refund = define_refund(bank=answering(TimeoutError()), reconcile=lambda: next(answers)(), timeout=MINUTE)
    run = engine.start(refund.workflow, SMALL, work=False)
    run = engine.after(engine.work(run), seconds=5)
    assert (receipt(run), len(refund.calls)) == ("landed", 1)


def test_with_no_attempt_left_the_worlds_no_takes_the_failed_way_and_lets_the_business_key_go(engine):
    options = {"reconcile": world(NotDone()), "retry": Retry(1), "once": lambda order: order}
    refund = define_refund(bank=answering(TimeoutError(), "other"), **options)
    run = engine.after(engine.start(refund.workflow, SMALL), minutes=11)
    assert run.read_state().value["error"] == "did_not_happen"
    assert receipt(engine.start(refund.workflow, SMALL)) == "other"


@pytest.mark.parametrize("trouble", [ConnectionError(), TryAgain(), Crash()])
def test_a_world_that_cannot_be_asked_leaves_it_to_a_person(engine, trouble):
    refund = define_refund(bank=answering(TimeoutError()), reconcile=world(trouble), retry=Retry(3))
    run = engine.start(refund.workflow, SMALL)
    for _ in range(6):
        run = engine.after(run, hours=1)
    assert ([each.kind for each in engine.pending(run)], len(refund.calls)) == (["in_doubt"], 1)


@pytest.mark.parametrize("answer", [None, False])
@pytest.mark.parametrize("returns", [None, "bool | None", "object"])
def test_an_answer_that_could_be_a_result_or_a_no_is_never_guessed_at(engine, returns, answer):
    [doubt] = engine.pending(engine.after(engine.start(sending(returns, answer)), days=1))
    assert "must raise NotDone for a no" in doubt.request["evidence"][0]["values"]["Last word"]


def test_an_idempotent_call_asks_the_world_once_its_key_is_too_old(engine):
    refund = define_refund(bank=answering(Crash()), idempotent=True, reconcile=world("found"))
    run = engine.after(engine.start(refund.workflow, SMALL), days=2)
    assert (receipt(run), len(refund.calls)) == ("found", 1)


def test_an_async_reconcile_is_awaited(engine):
    async def reconcile():
        return "found"

    assert (
        receipt(engine.start(define_refund(bank=answering(OSError()), reconcile=reconcile).workflow, SMALL)) == "found"
    )


def test_cancelling_while_the_world_is_asked_leaves_a_doubt(engine):
    run = engine.start(define_refund(bank=answering(OSError()), reconcile=world(NotDone())).workflow, SMALL)
    controls.cancel(run.id, "sample-operator")
    assert [each.kind for each in engine.pending(run)] == ["in_doubt"]


@pytest.mark.parametrize(
    "options", [{"reconcile": lambda nothing: 1}, {"precondition": 3}, {"reconcile": lambda: 1, "read_only": True}]
)
def test_a_mistake_in_a_check_is_reported_where_the_action_is_defined(options):
    with pytest.raises(DefinitionError, match=next(iter(options))):
        define_refund(**options)


def test_a_person_can_have_a_call_that_did_not_happen_tried_again_without_a_second_approval(engine, cast):
    refund = define_refund(bank=answering(OSError(), OSError(), "third"), once=lambda order: order, retry=Retry(1))
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    for _ in range(2):
        run = settle_doubt(engine, run, cast.operator, happened=False, retry=True)
    assert (receipt(run), len(refund.calls), len({key for *_, key in refund.calls})) == ("third", 3, 1)
    verify()


def test_an_operator_cannot_have_a_call_made_under_an_approval_that_has_lapsed(engine, cast):
    refund = define_refund(bank=answering(OSError()))
    run = engine.after(engine.approve(engine.start(refund.workflow), cast.reviewer), days=2)
    run = settle_doubt(engine, run, cast.operator, happened=False, retry=True)
    assert (run.read_state().value["error"], len(refund.calls)) == ("lapsed", 1)


@pytest.mark.parametrize(
    "answer", [{"happened": True, "retry": True}, {"happened": False, "retry": "yes"}, {"retry": True}]
)
def test_an_answer_that_contradicts_itself_is_refused(engine, cast, answer):
    run = engine.start(define_refund(bank=answering(OSError())).workflow, SMALL)
    with pytest.raises(Malformed):
        settle_doubt(engine, run, cast.operator, **answer)


def test_the_call_of_a_cancelled_run_is_not_tried_again(engine, cast):
    run = engine.start(define_refund(bank=answering(OSError())).workflow, SMALL)
    controls.cancel(run.id, "sample-operator")
    with pytest.raises(Malformed, match="cancelled"):
        settle_doubt(engine, run, cast.operator, happened=False, retry=True)


def test_nobody_can_deny_a_call_whose_late_success_is_on_record(engine, cast):
    with frozen_in_its_call(engine) as refund:
        run = engine.after(refund.run, seconds=16)
    with pytest.raises(Outdated, match="did happen"):
        settle_doubt(engine, run, cast.operator, happened=False, retry=True)
    assert receipt(settle_doubt(engine, run, cast.operator, happened=True)) == "late"


def test_a_late_success_that_arrives_after_a_persons_no_keeps_the_call_from_being_made_again(engine, cast):
    with frozen_in_its_call(engine) as refund:
        [doubt] = engine.pending(engine.after(refund.run, seconds=16))
        engine.decide(doubt, cast.operator, "answer", answer={"happened": False, "retry": True})
    assert (receipt(engine.work(refund.run)), len(refund.calls)) == ("late", 1)


def test_a_late_success_outweighs_the_worlds_no(engine):
    with frozen_in_its_call(engine, reconcile=world(NotDone()), retry=Retry(1)) as refund:
        engine.after(refund.run, seconds=16)
    assert (receipt(engine.after(refund.run, hours=1)), len(refund.calls)) == ("late", 1)


def test_a_worker_that_wakes_between_the_commit_and_the_call_does_not_make_it(engine):
    refund = define_refund()
    with stalling():
        run = engine.start(refund.workflow, SMALL)
    assert (refund.calls, engine.pending(run)) == ([], [])
    assert (engine.after(run, seconds=2).status, len(refund.calls)) == ("completed", 1)


@contextmanager
def stalling():
    with mock.patch.object(holding.Hold, "has_stalled", return_value=True):
        yield


@pytest.mark.parametrize("mishap", [TryAgain(), ConnectionResetError()])
def test_attempts_that_a_stalled_worker_did_not_make_use_up_no_retries(engine, mishap):
    refund = define_refund(bank=answering(mishap, "paid"), reconcile=world(NotDone()), retry=Retry(2))
    with stalling():
        run = engine.start(refund.workflow, SMALL)
        for _ in range(3):
            run = engine.after(run, minutes=10)
    assert (run.status, refund.calls) == ("ready", [])
    # Longer than the action's timeout, until which the world's "no" does not count.
    for _ in range(3):
        run = engine.after(run, hours=1)
    assert (receipt(run), len(refund.calls)) == ("paid", 2)
    verify()


def test_a_stall_does_not_waste_the_attempt_that_a_person_asked_for(engine, cast):
    refund = define_refund(bank=answering(ConnectionResetError(), "paid"), retry=Retry(1))
    run = engine.after(engine.start(refund.workflow, SMALL), minutes=10)
    with stalling():
        settle_doubt(engine, run, cast.operator, happened=False, retry=True)
    assert (receipt(engine.after(run, minutes=10)), len(refund.calls)) == ("paid", 2)


def test_the_wait_for_a_connection_is_no_stall(engine, monkeypatch):
    backend, waited = type(connections["default"]), []
    borrow = backend.get_new_connection

    def borrow_a_minute_later(self, parameters):
        waited.append(60)
        return borrow(self, parameters)

    monkeypatch.setattr(backend, "get_new_connection", borrow_a_minute_later)
    monkeypatch.setattr(holding, "time", SimpleNamespace(monotonic=lambda: sum(waited)))
    monkeypatch.setattr(holding, "TIME_SLICE_SECONDS", math.inf)
    assert engine.start(define_refund().workflow, SMALL).status == "completed" and waited


def test_a_retry_goes_on_from_a_call_that_landed_after_the_run_had_failed_for_want_of_it(engine, cast):
    with frozen_in_its_call(engine, failed=None) as refund:
        run = settle_doubt(engine, engine.after(refund.run, seconds=16), cast.operator, happened=False)
    assert (run.cause, engine.fresh(run).cause) == ("did_not_happen", "landed_late")
    assert (receipt(engine.work(retrying.retry(run.id, "sample-operator"))), len(refund.calls)) == ("late", 1)
    verify()


def test_a_run_that_has_gone_on_without_a_call_that_then_lands_is_paused(engine, cast):
    with frozen_in_its_call(engine) as refund:
        [doubt] = engine.pending(engine.after(refund.run, seconds=16))
        engine.decide(doubt, cast.operator, "answer", answer={"happened": False, "retry": False})
        refund.workflow.steps["not_done"].__dict__.update(
            to=("declined",), function=lambda state, ctx: sleep(MINUTE, then="declined")
        )
        engine.work()
    run = engine.after(refund.run, days=1)
    assert (run.status, run.effects.get().status, "effect.after_all" in engine.kinds(run)) == ("paused", "done", True)


@pytest.mark.parametrize("ending", ["completed", "cancelled"])
def test_a_call_that_lands_after_its_run_has_ended_goes_to_operators(engine, cast, ending):
    with frozen_in_its_call(engine) as refund:
        [denied] = engine.pending(engine.after(refund.run, seconds=16))
        if ending == "cancelled":
            controls.cancel(refund.run.id, "owner")
        engine.decide(denied, cast.operator, "answer", answer={"happened": False})
        assert engine.work(refund.run).status == ending
    [landing] = engine.pending(refund.run)
    assert "did happen" in landing.title and [each.name for each in choices.offer(landing).choices] == ["happened"]
    with pytest.raises(Outdated, match="did happen"):
        engine.decide(landing, cast.operator, "answer", answer={"happened": False})
    engine.decide(landing, cast.operator, "answer", answer={"happened": True})
    run = engine.work(refund.run)
    assert (run.status, run.effects.get().outcome, len(refund.calls)) == (ending, {"result": "late"}, 1)
    assert (engine.pending(run), engine.kinds(run).count("effect.done")) == ([], 1) and verify()


def test_a_call_that_lands_while_its_precondition_is_checked_again_is_not_taken_for_stale(engine, cast):
    checks = []

    def precondition():
        checks.append(1)
        return len(checks) == 1 or not refund.wake()

    with frozen_in_its_call(engine, precondition=precondition) as refund:
        run = settle_doubt(engine, engine.after(refund.run, seconds=16), cast.operator, happened=False, retry=True)
    assert (receipt(run), len(checks), len(refund.calls)) == ("late", 2, 1)


@pytest.mark.parametrize(("returns", "ending"), [(None, {"note": "None"}), (bool, {"note": "True"}), (int, {})])
def test_a_plain_yes_is_never_taken_for_the_calls_result(engine, returns, ending):
    run = engine.start(sending(returns, True))
    assert (run.ending, run.stand) == (ending, "" if ending else "doubt")


def test_a_success_that_is_on_record_before_the_next_worker_comes_raises_no_doubt(engine):
    with frozen_in_its_call(engine) as refund:
        engine.move_clock(seconds=16)
        recovery.reap(refund.run.id)
    assert (receipt(engine.work(refund.run)), "doubt.opened" in engine.kinds(refund.run)) == ("late", False)
