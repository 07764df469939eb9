"""Each check of a transition, where no other check would make up for it."""

from contextlib import contextmanager
from unittest import mock

import pytest
from django.db import OperationalError, transaction
from django.utils import timezone
from pydantic import BaseModel

from agentflow import (
    Action,
    InvalidInput,
    NotDone,
    TryAgain,
    Workflow,
    action,
    ask,
    done,
    goto,
    perform,
    question,
    spawn,
    wait_for,
)
from agentflow.engine import controls, doorbell, recovery, signals
from agentflow.engine.calls import attempts, effects, late_words
from agentflow.engine.calls.calling import Caller
from agentflow.engine.models import Effect, ForgottenCall, OnceKey, Run
from agentflow.engine.obstacles import recalling, restores, testimony
from agentflow.engine.reviews import asking
from agentflow.engine.transition import IllegalTransition, NeedsLock, Transition, changing
from agentflow.engine.worker import claiming, holding
from agentflow.engine.worker.holding import Hold, LeaseLost
from agentflow.privacy.scopes import Label
from agentflow.workflow import limits
from audit import clock
from audit.encryption.cipher import Erased
from tests.privacy.erasing import erase
from tests.support import policy
from tests.support.driving import Crash
from tests.support.refunds import SMALL, answering, define_refund, frozen_in_its_call, settle_doubt
from tests.support.requests import DAY, announcements
from tests.support.restoring import then_restored
from tests.support.waiting import in_background


class Notes(BaseModel):
    text: str = ""


def define_steps(*steps, name="notes"):
    """Each is a function of the state and the next step's name."""
    flow = Workflow(name, state=Notes, start="s0")
    for index, step in enumerate(steps):
        following = [f"s{index + 1}"][: len(steps) - index - 1]
        flow.step(name=f"s{index}", to=following)(lambda state, ctx, step=step, to=following: step(state, *to))
    return flow


def meanwhile(work):
    return in_background(lambda: work(Run.objects.get().id)).result()


def held(engine, workflow, **options):
    return claiming.claim(engine.start(workflow, work=False, **options).id, None)[0]


def crashed_in_its_call(engine, **action_options):
    run = engine.start(define_refund(bank=answering(Crash()), **action_options).workflow, SMALL, work=False)
    return engine.advance(run)


def test_an_erased_run_takes_no_event_even_from_someone_who_still_has_its_key(engine):
    run = engine.start(define_refund().workflow, SMALL, labels={"customer": "acme"})
    with_the_key = run.keyring
    assert with_the_key.cipher and erase(Label("customer", "acme"))
    with changing(run.id) as t:
        t.run.keyring = with_the_key
        with pytest.raises(Erased):
            t.append("run.paused")


def test_a_worker_is_rung_for_only_when_a_run_becomes_ready_and_is_due(engine):
    run = engine.start(define_refund(bank=answering(OSError()), idempotent=True).workflow, SMALL, work=False)
    with mock.patch.object(doorbell, "ring") as ring:
        signals.send(run.id, "early", None, "sample-operator")
        controls.pause(run.id, "sample-operator")
        assert ring.call_count == 0
        controls.resume(run.id, "sample-operator")
        assert engine.advance(run).not_before and ring.call_count == 1


@pytest.mark.parametrize(("size", "is_written_at_once"), [(10, True), (2000, False)])
def test_a_large_state_reaches_the_row_only_when_the_run_stops_running(engine, size, is_written_at_once):
    def is_written(run_id):
        run = Run.objects.get(id=run_id)
        return run.state_seq == run.changed_seq

    def write(state, then):
        state.text = "x" * size
        return goto(then)

    def look(state, then):
        seen.append(meanwhile(is_written))
        # Whoever does not know the state can still commit.
        meanwhile(lambda run_id: signals.send(run_id, "other", None, "sample-operator"))
        return wait_for("go", then=then)

    seen = []
    run = engine.start(define_steps(write, look, lambda state: done()))
    assert (seen, run.status, is_written(run.id)) == ([is_written_at_once], "waiting", True)


def test_a_commit_without_events_is_never_taken_to_have_landed(engine):
    assert not Transition(held(engine, define_refund().workflow), clock.now(), is_locked=False).has_landed()


def test_resuming_takes_back_a_pause_that_has_not_been_honoured(engine):
    def step(state, then):
        meanwhile(lambda run_id: [control(run_id, "x") for control in (controls.pause, controls.resume)])
        return goto(then)

    assert engine.start(define_steps(step, lambda state: done())).status == "completed"


def test_a_pause_during_the_last_step_comes_too_late(engine):
    flow = define_steps(lambda state: meanwhile(lambda run_id: controls.pause(run_id, "x")) and done())
    assert engine.start(flow).status == "completed"


def test_a_run_that_a_worker_holds_is_asked_to_pause_and_not_taken_from_it(engine):
    with changing(held(engine, define_refund().workflow).id) as t:
        controls.hold_for_a_person(t)
    assert (t.run.status, t.run.interrupt) == ("running", "pause")


def test_a_cancel_asks_a_running_child_and_is_carried_down_once(engine):
    child = define_steps(lambda state: done(), name="child")
    flow = define_steps(lambda state, then: spawn(child, {}, then=then), lambda state: done())
    parent = engine.advance(engine.start(flow, work=False))
    claiming.claim(parent.children.get().id, None)

    @contextmanager
    def after_another(run_id):
        if run_id == parent.id and engine.fresh(parent).status == "cancelled":
            with mock.patch.object(controls, "changing", changing):
                controls.cancel_children_of(parent.id)
        with changing(run_id) as t:
            yield t

    with mock.patch.object(controls, "changing", after_another):
        controls.cancel(parent.id, "sample-operator")
    assert list(parent.children.values_list("status", "interrupt")) == [("running", "cancel")]
    assert engine.kinds(parent).count("child.stopped") == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda t, effect: controls.close_open_work(t, "x", "Over."),
        lambda t, effect: asking.proceed(t),
        lambda t, effect: Caller(None, None, None, effect, None)._succeed(t, {}, {effect.id: b"a file"}),
        lambda t, effect: effects.mark_undone(t, effect.id, "x"),
        lambda t, effect: effects.tell_approvers(t, mock.Mock(approval_id=effect.id), "call_failed"),
        lambda t, effect: effects.drop(
            t, mock.Mock(wraps=effect, once=b"key", read_only=True, approval_id=None), "", ""
        ),
        lambda t, effect: effects.drop(
            t, mock.Mock(wraps=effect, once=None, read_only=False, approval_id=None), "", ""
        ),
    ],
)
def test_what_touches_other_rows_is_never_built_without_the_lock(engine, change):
    run = crashed_in_its_call(engine, read_only=True)
    with pytest.raises(NeedsLock), transaction.atomic():
        change(Transition(run, clock.now(), is_locked=False), Effect.objects.get())


@pytest.mark.parametrize(("reused", "heard"), [({}, ["call_failed"]), ({"result": "an earlier receipt"}, [])])
def test_approvers_are_not_told_of_a_failure_when_an_earlier_result_is_used(engine, cast, reused, heard):
    run = engine.start(define_refund().workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    with announcements() as announced, changing(run.id) as t:
        effects.drop(t, t.effect(), "repeat_refused", "No.", **reused)
    assert announced == heard


def test_the_world_is_not_asked_about_an_action_that_has_no_way_to_ask(engine):
    run = engine.start(define_refund(bank=answering(OSError())).workflow, SMALL)
    assert run.stand == "doubt" and "effect.reconciling" not in engine.kinds(run)


@pytest.mark.parametrize(("end", "status"), [(effects.abandon, "dropped"), (effects.give_up, "failed")])
def test_a_read_in_flight_is_never_in_doubt(engine, end, status):
    with changing(crashed_in_its_call(engine, read_only=True).id) as t:
        end(t, t.effect(), *["orphaned"] * (end is effects.give_up), "Its worker was lost.")
    assert Effect.objects.get().status == status


def test_giving_up_on_a_call_that_has_succeeded_goes_on_with_its_result(engine):
    with changing(crashed_in_its_call(engine).id) as t:
        effects.succeed(t, t.effect(), {"result": "receipt"})
        effects.give_up(t, t.effect(), "error", "Too late.")
    assert (t.run.step, Effect.objects.get().status) == ("refunded", "done")


def test_only_a_paused_run_is_resumed(engine):
    with pytest.raises(IllegalTransition, match="Only a paused run"):
        controls.resume(engine.start(define_refund().workflow).id, "x")


def test_a_cancel_reaches_more_children_than_one_turn_takes(engine, monkeypatch):
    monkeypatch.setattr(controls, "_CANCELLED_AT_A_TIME", 1)
    child = define_steps(lambda state, then: wait_for("go", then=then), lambda state: done(), name="child")
    parent = engine.start(define_steps(lambda state, then: spawn(child, [{}, {}], then=then), lambda state: done()))
    engine.work(controls.cancel(parent.id, "x"))
    assert list(parent.children.values_list("status", flat=True)) == ["cancelled"] * 2


def test_a_business_key_is_not_taken_while_its_call_is_held_and_is_kept_once_it_is_made(engine, cast):
    run = engine.start(define_refund(once=lambda order: order, asking={"conditional": "declined"}).workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer, conditions=["Sign it"])
    assert not OnceKey.objects.exists()
    with changing(run.id) as t:
        effects.reserve_once(t, effect := t.effect(t.run.held["effect"]))
        effects.succeed(t, effect, {"result": None})
    assert OnceKey.objects.exists()


@pytest.mark.parametrize("between", ["a sign-off", "a perform that a rule sends to people"])
def test_a_held_call_outlasts_a_request_that_does_not_replace_it(engine, cast, between):
    pay = action(name="pay")(lambda: None)

    def asks(call, then, **more):
        ways = dict.fromkeys(("approved", "rejected", "timed_out"), then)
        return ask(call, title="Pay", reviewers="finance", timeout=DAY, **ways, **more)

    flow = define_steps(
        lambda state, then: asks(pay.call(), then, conditional=then),
        lambda state, then: asks(None, then) if between == "a sign-off" else perform(pay.call(), then=then),
        lambda state: done(),
    )
    policy.enact({"name": "all", "actions": "pay", "then": "route", "reviewers": "finance"})
    run = engine.start(flow)
    engine.decide(engine.pending(run)[0], cast.reviewer, conditions=["Sign it"])
    assert (engine.work(run).stand, bool(engine.fresh(run).held)) == ("approval", True)


def test_a_run_is_taken_only_from_the_worker_that_is_meant_and_only_while_it_holds_it(engine):
    run, overrun = held(engine, define_refund().workflow), mock.Mock()
    recovery.reap(run.id)
    recovery.time_out(run.id, run.epoch - 1, DAY, overrun)
    assert (engine.fresh(run).status, engine.fresh(run).epoch) == ("running", run.epoch)
    hold = Hold(run, clock.now(), engine.leases)
    hold.commit(lambda t: t.fail("error", "It went wrong."))
    recovery.reap(run.id)
    recovery.time_out(run.id, run.epoch, DAY, overrun)
    assert (overrun.called, engine.kinds(run)[-1]) == (False, "run.failed")
    with pytest.raises(LeaseLost):
        hold.commit(lambda t: (t.need_lock(), t.append("run.paused")))


def test_a_worker_does_not_hold_a_run_that_another_has_claimed_since(engine):
    hold = Hold(held(engine, define_refund().workflow), clock.now(), engine.leases)
    hold.run.epoch += 1
    assert not hold.is_held


def test_a_stopping_worker_does_not_wait_for_the_database_for_ever(engine, monkeypatch):
    monkeypatch.setattr(holding, "_RECONNECT_SECONDS", 0)
    hold = Hold(held(engine, define_refund().workflow), clock.now(), engine.leases)
    engine.leases.draining.set()
    with pytest.raises(OperationalError):
        hold.persist(mock.Mock(side_effect=[OperationalError] * 20 + [None]))


@pytest.mark.parametrize(("is_calling", "status"), [(True, "ready"), (False, "failed")])
def test_a_run_that_keeps_losing_workers_fails_unless_its_call_is_in_flight(engine, is_calling, status):
    refund = define_refund(bank=answering(Crash()), precondition=lambda: is_calling or answering(Crash())([1]))
    run = engine.advance(engine.start(refund.workflow, SMALL, work=False))
    Run.objects.update(lost_workers=recovery.MAX_LOST_WORKERS)
    engine.move_clock(hours=1)
    recovery.reap(run.id)
    assert (engine.fresh(run).status, engine.fresh(run).stand) == (status, "call")


def test_a_signal_of_another_name_wakes_nothing_withdraws_nothing_and_ends_no_backoff(engine, cast):
    refund = define_refund(bank=answering(TryAgain(after=60)), asking={"withdrawn_by": {"off": "declined"}})
    listening = engine.start(define_steps(lambda state, then: wait_for("go", then=then), lambda state: done()))
    asked, backing_off = engine.start(refund.workflow), engine.approve(engine.start(refund.workflow), cast.reviewer)
    # Past the deadline of the request, which is for the scheduler to notice.
    engine.move_clock(days=3)
    for run in (listening, asked, backing_off):
        signals.send(run.id, "other", None, "x")
        after = engine.fresh(run)
        assert (after.stand, after.not_before, run.signals.count()) == (run.stand, run.not_before, 1)


def test_a_second_signal_does_not_withdraw_a_call_that_may_have_happened(engine, cast):
    refund = define_refund(bank=answering(OSError()), idempotent=True, asking={"withdrawn_by": {"off": "declined"}})
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    for _ in range(2):
        signals.send(run.id, "off", None, "x")
    assert (engine.fresh(run).stand, run.signals.count()) == ("call", 2)


def test_a_signal_withdraws_a_question(engine):
    terms = {"title": "Why?", "reviewers": "finance", "timeout": DAY}
    flow = define_steps(
        lambda state, then: question(Notes, then=then, timed_out=then, withdrawn_by={"off": then}, **terms),
        lambda state: done(),
    )
    signals.send((run := engine.start(flow)).id, "off", None, "x")
    assert engine.work(run).status == "completed"


def test_a_signal_is_refused_for_its_name_for_a_full_queue_and_for_an_erased_run(engine, monkeypatch):
    refund = define_refund()
    waiting, erased = engine.start(refund.workflow), engine.start(refund.workflow, SMALL, labels={"customer": "acme"})
    erase(Label("customer", "acme"))
    monkeypatch.setattr(limits, "MAX_QUEUED_SIGNALS", 0)
    for run, name, refusal in [
        (waiting, "a b", InvalidInput),
        (waiting, "a", IllegalTransition),
        (erased, "a", Erased),
    ]:
        with pytest.raises(refusal):
            signals.send(run.id, name, None, "x")


@pytest.mark.parametrize(
    ("read_only", "status", "word"),
    [(False, "intended", {"message": "No."}), (True, "intended", {"result": 1}), (False, "started", {"result": 1})],
)
def test_a_late_word_changes_an_effect_only_if_it_is_the_success_of_a_write_given_up(engine, read_only, status, word):
    with changing(crashed_in_its_call(engine, read_only=read_only).id) as t:
        t.effect().status = status
        late_words.keep(t, t.effect(), 1, word)
    assert (Effect.objects.get().status, t.run.stand) == (status, "call")
    with changing(t.run.id) as t:
        assert effects.take_late_success(t, t.effect()) == (status == "started")


@pytest.mark.parametrize(
    ("read_only", "word", "takes_it"),
    [(False, {"result": 1}, True), (False, {"message": ""}, False), (True, {}, False)],
)
def test_after_an_erasure_only_a_write_that_succeeded_takes_its_business_key(read_only, word, takes_it):
    with mock.patch.object(effects, "reserve_once") as reserve:
        late_words.keep_what_can_be(mock.Mock(), mock.Mock(read_only=read_only), word)
    assert reserve.called == takes_it


def test_a_late_word_whose_answer_was_lost_with_the_connection_is_kept_once(engine, monkeypatch):
    persist = Hold.persist

    def twice(hold, write):
        return [persist(hold, write) for _ in range(1 + (write.__name__ == "note_late"))][-1]

    monkeypatch.setattr(Hold, "persist", twice)
    with frozen_in_its_call(engine) as refund:
        engine.after(refund.run, hours=1)
    assert engine.kinds(refund.run).count("effect.late") == 1


@pytest.mark.parametrize("why", ["erased", "taken"])
def test_a_forgotten_call_is_not_told_to_a_run_that_is_erased_or_has_been_told(engine, why):
    run = engine.start(define_refund(bank=answering(NotDone())).workflow, SMALL, labels={"customer": "acme"})
    if why == "erased":
        erase(Label("customer", "acme"))
    before = engine.kinds(run)
    with mock.patch.object(recalling, "was_taken", return_value=why == "taken"):
        late_words.keep_forgotten(ForgottenCall(id=run.id, run_id=run.id, action="pay_back"))
    assert engine.kinds(run) == before


@pytest.mark.parametrize("when", ["before the check", "during the check"])
def test_a_call_that_is_found_to_be_made_is_neither_checked_nor_made(engine, cast, when):
    def succeed(run_id):
        with changing(run_id) as t:
            effects.succeed(t, t.effect(), {"result": "late"})

    checked = []
    refund = define_refund(precondition=lambda: checked.append(meanwhile(succeed)) or True)
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    if when == "before the check":
        succeed(run.id)
    assert (engine.work(run).step, refund.calls, len(checked)) == ("refunded", [], when == "during the check")


def test_the_witness_hears_nothing_of_a_read(engine):
    with mock.patch.object(testimony, "note_end") as note_end:
        engine.start(define_refund(bank=answering(NotDone()), read_only=True).workflow, SMALL)
    assert not note_end.called


def test_a_call_goes_to_a_person_if_its_reconcile_has_been_taken_away(engine):
    refund = define_refund(bank=answering(OSError()), reconcile=lambda: None)
    run = engine.start(refund.workflow, SMALL)
    with mock.patch.dict(vars(refund.action), reconcile=None):
        assert engine.after(run, seconds=5).stand == "doubt"


def test_an_undo_of_unknown_outcome_is_not_written_off_because_another_has_succeeded(engine):
    refund = define_refund(bank=answering("paid", OSError()), idempotent=True)
    made, run = (engine.start(refund.workflow, SMALL) for _ in range(2))
    made.effects.update(status="undone")
    run.effects.update(undoes=made.effects.get())
    assert engine.after(run, seconds=2).effects.get().attempts == 2


@pytest.mark.parametrize(("key", "version"), [("ours", 1), ("another", 1), ("ours", 2)])
def test_a_forgotten_call_is_replayed_only_under_its_own_key_and_version(key, version):
    now, pay = timezone.now(), action(name="pay", idempotent=True)(lambda *, idempotency_key: None)
    forgotten = mock.Mock(key=key, action_version=version, started_at=now)
    is_safe = attempts._is_safe_to_replay(mock.Mock(now=now), mock.Mock(key="ours"), pay, forgotten)
    assert is_safe == ((key, version) == ("ours", 1))


def test_an_operator_is_asked_only_once_for_the_result_of_a_forgotten_call(engine, cast, monkeypatch):
    monkeypatch.setattr(Action, "needs_result", True)
    refund = (cast.reviewer, cast.operator) and define_refund()
    run = engine.start(refund.workflow)
    with then_restored():
        engine.approve(run, cast.reviewer)
    restores.look()
    restores.settle_as_reported("x")
    restores.finish("x")
    assert engine.approve(run, cast.reviewer).stand == "operator"
    assert settle_doubt(engine, run, cast.operator, happened=False, retry=True).status == "completed"


def test_a_late_word_for_a_run_that_was_erased_meanwhile_still_takes_its_business_key(engine, cast):
    with frozen_in_its_call(engine, once=lambda order: order) as refund:
        erase(run := settle_doubt(engine, engine.after(refund.run, days=1), cast.operator, happened=False))
        assert not OnceKey.objects.exists()
    assert OnceKey.objects.exists() and "effect.late" not in engine.kinds(run)
