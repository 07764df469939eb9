"""An admin's correction of a state, and a state that differs from its history without one."""

from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel

from agentflow import InvalidInput, NotDone, Workflow, action, done, perform
from agentflow.engine import controls, signals
from agentflow.engine.models import Run
from agentflow.engine.repairs import corrections, forks, retrying
from agentflow.engine.transition import IllegalTransition
from approvals.errors import NotAllowed
from audit import codec, states
from audit.models import Event
from audit.verification import verify
from tests.support.refunds import SMALL, answering, define_refund, define_signed_off
from tests.support.storage import past_the_triggers


def paused(engine, workflow, given=None, work=False):
    return controls.pause(engine.start(workflow, given, work=work).id, "sample-operator")


def correct(run, actor="sample-admin", reason="A typing mistake.", **changes):
    return corrections.correct(run.id, changes, seq=run.seq, reason=reason, actor=actor)


def resumed(engine, run):
    return engine.work(controls.resume(run.id, "sample-operator"))


def test_the_run_goes_on_from_the_corrected_state_and_history_shows_who_changed_what_and_why(engine):
    refund = define_refund()
    run = correct(paused(engine, refund.workflow), amount="12.00")
    event = Event.objects.get(trail=run.id, kind="state.corrected")
    assert (event.actor, event.read(run.cipher).data) == (
        "sample-admin",
        {"comment": "A typing mistake.", "fields": ["amount"]},
    )
    assert [str(states.state_at(run, seq).value["amount"]) for seq in (event.seq - 1, event.seq)] == ["120.00", "12.00"]
    assert (resumed(engine, run).status, refund.calls[0][1]) == ("completed", Decimal("12.00"))
    assert forks.fork(run.id, event.seq, "sample-operator").read_state().value["amount"] == 12
    verify()


def test_a_correction_does_not_change_the_call_that_reviewers_were_shown(engine, cast):
    refund = define_refund()
    run = resumed(engine, correct(paused(engine, refund.workflow, work=True), amount=9000))
    engine.approve(run, cast.reviewer)
    assert refund.calls[0][1] == Decimal("120.00")


def test_whoever_corrected_a_state_cannot_approve_what_comes_of_it(engine, cast):
    run = correct(paused(engine, define_refund().workflow), cast.reviewer.username, amount=9000)
    with pytest.raises(NotAllowed):
        engine.approve(resumed(engine, run), cast.reviewer)


def test_a_retry_keeps_the_correction(engine):
    refund = define_refund(bank=answering(NotDone(), "paid"), failed=None)
    run = correct(engine.start(refund.workflow, SMALL), order="A-2")
    engine.work(retrying.retry(run.id, "sample-operator"))
    assert [order for order, *_ in refund.calls] == ["A-1", "A-2"]


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"amount": "many"}, "amount"),
        ({"amuont": 1}, "amuont"),
        ({"order": "A-1"}, "changes"),
        ({"amount": 1, "reason": " "}, "reason"),
    ],
)
def test_a_correction_that_does_not_fit_is_refused_by_its_field(engine, changes, field):
    run = paused(engine, define_refund().workflow)
    with pytest.raises(InvalidInput) as refusal:
        correct(run, **changes)
    assert (list(refusal.value.problems), engine.fresh(run).seq) == ([field], run.seq)


def test_a_correction_is_refused_if_anything_has_happened_since_or_the_run_is_going(engine):
    run = paused(engine, define_refund().workflow)
    signals.send(run.id, "news", None, "sample-operator")
    with pytest.raises(IllegalTransition, match="since you read it"):
        correct(run, amount=1)
    with pytest.raises(IllegalTransition, match="this one is waiting"):
        correct(resumed(engine, run), amount=1)


def test_values_that_json_cannot_carry_survive_the_correction_of_a_neighbour(engine):
    class Inner(BaseModel):
        name: str = "old"
        key: bytes = b"\xff\x00"
        anything: Any = [Decimal("10.10")]

    class Outer(BaseModel):
        inner: Inner = Inner()

    flow = Workflow("flow", state=Outer, start="end")
    flow.step(name="end")(lambda state, ctx: done())
    run = paused(engine, flow)
    shown = codec.plain(run.read_state().value)["inner"]
    with pytest.raises(InvalidInput, match=r"inner\.nmae"):
        correct(run, inner=shown | {"nmae": "new"})
    assert correct(run, inner=shown | {"name": "new"}).read_state().value["inner"] == Inner(name="new").model_dump()


@pytest.mark.parametrize("damage", ["the stored state", "the history"])
def test_a_state_that_differs_from_what_history_rebuilds_stops_the_run_before_its_call(engine, cast, damage):
    refund = define_refund()
    run = engine.start(refund.workflow)
    with past_the_triggers():
        if damage == "the history":
            Event.objects.filter(trail=run.id, seq=1).delete()
        else:
            other = codec.encode(run.read_state().value | {"order": "B-2"})
            Run.objects.filter(id=run.id).update(state_box=run.cipher.encrypt(other, f"state {run.state_seq}"))
    run = engine.approve(run, cast.reviewer)
    assert (run.status, run.cause, refund.calls) == ("failed", "damaged", [])


def test_a_step_that_runs_again_after_a_correction_does_not_make_its_changes_twice(engine):
    class Bill(BaseModel):
        amount: int = 10
        account: str = "closed"

    paid = []

    @action
    def pay(amount: int, account: str) -> None:
        if account == "closed":
            raise NotDone
        paid.append(amount)

    flow = Workflow("flow", state=Bill, start="add_fee")
    flow.step(name="end")(lambda state, ctx: done())

    @flow.step(to="end")
    def add_fee(state, ctx):
        state.amount += 5
        return perform(pay.call(state.amount, state.account), then="end")

    run = correct(engine.start(flow), account="open")
    assert forks.fork(run.id, run.seq, "sample-operator", paused=True).read_state().value["amount"] == 10
    engine.work(retrying.retry(run.id, "sample-operator"))
    assert paid == [15]


def test_a_state_is_not_corrected_under_a_pending_sign_off(engine):
    with pytest.raises(IllegalTransition, match="sign-off is pending"):
        correct(paused(engine, define_signed_off([]), work=True), order="A-2")
