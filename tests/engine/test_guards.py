"""Each check of a transition, where no other check would make up for it."""

from contextlib import contextmanager
from unittest import mock

import pytest
from django.db import transaction
from pydantic import BaseModel

from agentflow import Workflow, done, goto, spawn, wait_for
from agentflow.engine import controls, doorbell, signals
from agentflow.engine.calls import effects
from agentflow.engine.models import Effect, Run
from agentflow.engine.transition import NeedsLock, Transition, changing
from agentflow.engine.worker import claiming
from agentflow.privacy.scopes import Label
from audit import clock
from audit.encryption.cipher import Erased
from tests.privacy.erasing import erase
from tests.support.driving import Crash
from tests.support.refunds import SMALL, answering, define_refund
from tests.support.requests import announcements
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
