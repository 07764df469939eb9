from datetime import timedelta

import pytest

from agentflow import Workflow, action, done, perform, spawn
from agentflow.engine import controls, signals
from agentflow.engine.obstacles import stops
from agentflow.engine.repairs import rollback
from agentflow.workflow.errors import InvalidInput
from audit import journals
from audit.verification import verify
from tests.support.refunds import SMALL, Refund, answering, define_refund, frozen_in_its_call
from tests.support.requests import open_one

OPERATOR = "sample-operator"


@pytest.mark.parametrize("scope", [{}, {"workflow": "refund"}, {"action": "pay_back"}])
def test_no_call_starts_while_it_is_on_and_each_is_made_once_afterwards(engine, cast, scope):
    refund = define_refund()
    asked = engine.start(refund.workflow)
    stop = stops.place(OPERATOR, reason="The bank is down", **scope)
    runs = [engine.approve(asked, cast.reviewer), engine.start(refund.workflow, SMALL)]
    assert ([(run.status, run.stand) for run in runs], refund.calls) == ([("waiting", "stopped")] * 2, [])

    stops.lift(stop.id, "sample-admin")
    assert ([engine.work(run).step for run in runs], len(refund.calls)) == (["refunded"] * 2, 2)
    assert engine.kinds(journals.INSTALLATION)[-2:] == ["stop.placed", "stop.lifted"]
    assert journals.read(journals.INSTALLATION, "stop.placed") == [{"reason": "The bank is down"}]
    verify()


def test_a_stop_covers_children_and_rollbacks_and_nothing_else(engine):
    undoing = define_refund(name="take_back").action
    Workflow("other", state=Refund, start="end", version=1).step(name="end")(lambda state, ctx: done())
    paid = []
    pay = action(name="pay", undo=undoing)(lambda order, amount: paid.append(order))
    child = Workflow("child", state=Refund, start="pay")
    child.step(name="pay", to="end")(lambda state, ctx: perform(pay.call(state.order, 1), then="end"))
    child.step(name="end")(lambda state, ctx: done())
    parent = Workflow("parent", state=Refund, start="spawn")
    parent.step(name="spawn", to="end")(lambda state, ctx: spawn(child, {"order": "of the parent"}, then="end"))
    parent.step(name="end")(lambda state, ctx: done())

    stops.place(OPERATOR, workflow="parent")
    stops.place(OPERATOR, workflow="other")
    engine.start(parent)
    alone = engine.start(child, {"order": "alone"})
    assert paid == ["alone"]
    stops.place(OPERATOR, workflow="child")
    assert engine.work(rollback.request(alone.id, OPERATOR)).stand == "stopped"


def test_a_call_under_way_is_recorded(engine):
    with frozen_in_its_call(engine) as refund:
        stops.place(OPERATOR)
    assert (engine.fresh(refund.run).step, len(refund.calls)) == ("refunded", 1)


def test_a_retry_waits_too_and_keeps_its_key(engine):
    refund = define_refund(bank=answering(OSError(), "paid"), idempotent=True)
    run, stop = engine.start(refund.workflow, SMALL), stops.place(OPERATOR)
    assert (engine.after(run, minutes=1).stand, len(refund.calls)) == ("stopped", 1)
    stops.lift(stop.id, OPERATOR)
    assert (engine.work(run).step, len({key for *_, key in refund.calls}), len(refund.calls)) == ("refunded", 1, 2)


def test_a_run_under_two_stops_waits_for_both(engine):
    refund = define_refund()
    first, second = stops.place(OPERATOR), stops.place(OPERATOR, action="pay_back")
    run = engine.start(refund.workflow, SMALL)
    stops.lift(first.id, OPERATOR)
    assert (engine.work(run).stopped_by_id, refund.calls) == (second.id, [])


def test_a_held_call_is_checked_afresh_and_can_be_withdrawn_paused_or_cancelled(engine, cast):
    refund = define_refund(asking={"valid_for": timedelta(hours=1), "withdrawn_by": {"never_mind": "declined"}})
    stop = stops.place(OPERATOR)
    lapsing = engine.approve(engine.start(refund.workflow), cast.reviewer)
    engine.move_clock(hours=2)
    withdrawn, paused, cancelled = (engine.approve(engine.start(refund.workflow), cast.reviewer) for _ in range(3))
    signals.send(withdrawn.id, "never_mind", None, OPERATOR)
    controls.pause(paused.id, OPERATOR)
    controls.cancel(cancelled.id, OPERATOR)
    stops.lift(stop.id, OPERATOR)
    assert [engine.work(run).step for run in (lapsing, withdrawn)] == ["not_done", "declined"]
    assert (engine.fresh(paused).status, refund.calls) == ("paused", [])
    assert (engine.work(controls.resume(paused.id, OPERATOR)).step, len(refund.calls)) == ("refunded", 1)


def test_a_misspelt_name_is_refused_and_a_second_click_changes_nothing(engine):
    define_refund()
    with pytest.raises(InvalidInput, match="no action 'payback'"):
        stops.place(OPERATOR, action="payback")
    stop = stops.place(OPERATOR)
    assert stops.place("sample-admin") == stop
    assert [stops.lift(stop.id, who).lifted_by for who in (OPERATOR, "sample-admin")] == [OPERATOR] * 2
    assert engine.kinds(journals.INSTALLATION) == ["stop.placed", "stop.lifted"]


def test_the_page_turns_it_on_and_off_and_reviewers_are_told(engine, cast, visitor):
    refund, operator, page = define_refund(), visitor(cast.operator), "/dashboard/stop/"
    assert operator.post(page, {"reason": "Typed"}).status_code == 422
    operator.post(page, {"covers": "action:pay_back", "reason": "<b>Fraud</b>"})
    held, asked = engine.start(refund.workflow, SMALL), engine.start(refund.workflow)
    assert "On for the action pay_back <b>Fraud</b>" in operator.read(page)
    assert "It holds 1 run" in operator.read(page)
    assert "sample-operator turned it on for the action pay_back" in operator.read(held.get_absolute_url())
    assert "The stop switch is on" in visitor(cast.reviewer).read(engine.pending(asked)[0].get_absolute_url())
    assert "no such stop" in operator.words(operator.post(page, {"lift": "x"}, follow=True))
    assert "The switch is off" in operator.words(operator.post(page, {"lift": stops.in_force().get().id}, follow=True))
    assert engine.work(held).step == "refunded"


def test_an_action_that_only_an_outside_agent_has_asked_about_can_be_stopped(database):
    with pytest.raises(InvalidInput, match="no action 'ship'"):
        stops.place("sample-operator", action="ship")
    open_one(action="ship")
    assert stops.place("sample-operator", action="ship").action == "ship"
