from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from agentflow import (
    DefinitionError,
    File,
    NotDone,
    Undo,
    Workflow,
    action,
    done,
    goto,
    perform,
    roll_back,
    spawn,
    wait_for,
)
from agentflow.engine import access, controls, signals
from agentflow.engine.models import Effect, Run
from agentflow.engine.repairs import retrying, rollback
from agentflow.engine.transition import IllegalTransition
from agentflow.workflow.actions import actions
from approvals.errors import NotAllowed
from audit.verification import verify
from tests.support.driving import Crash
from tests.support.refunds import SMALL, answering, define_refund, frozen_in_its_call, settle_doubt
from tests.support.waiting import together

OPERATOR = "sample-operator"


class Trip(BaseModel):
    legs: list[str] = ["flight", "mail", "hotel"]
    booked: int = 0
    side_trips: list[list[str]] = []
    stay: bool = False
    report: dict = {}


def define_trip(cancelling=lambda cancelled: None, **undo_options):
    """Books each leg, of which "mail" cannot be undone. With `stay`, the signal `withdraw` then rolls it back."""
    cancelled = []

    @action
    def cancel_booking(leg: str, result: str) -> None:
        cancelled.append(result)
        cancelling(cancelled)

    @action(undo=Undo(cancel_booking, **undo_options))
    def book(leg: str) -> str:
        return f"{leg}-booking"

    mail = action(name="mail")(lambda: None)
    trip = Workflow("trip", state=Trip, start="go")

    @trip.step(to=["go", "travel"])
    def go(state, ctx):
        if state.booked == len(state.legs):
            return goto("travel")
        leg, state.booked = state.legs[state.booked], state.booked + 1
        if leg == "side trips":
            return spawn(trip, [{"legs": legs} for legs in state.side_trips], then="go", at_once=1)
        return perform(mail.call() if leg == "mail" else book.call(leg), then="go")

    trip.step(name="travel", to="withdrawn")(
        lambda state, ctx: wait_for("withdraw", then="withdrawn") if state.stay else done()
    )
    trip.step(name="withdrawn", to="home")(lambda state, ctx: roll_back(then="home", failed="home"))

    @trip.step()
    def home(state, ctx):
        return done(ctx.error or f"{ctx.result.undone} {ctx.result.left}")

    return SimpleNamespace(workflow=trip, cancelled=cancelled)


def rolled_back(engine, run):
    return engine.work(rollback.request(run.id, OPERATOR))


def statuses(run):
    return list(run.effects.order_by("ordinal").values_list("status", flat=True))


def test_a_workflow_rolls_itself_back_newest_first_and_learns_what_still_stands(engine):
    trip = define_trip()
    run = engine.start(trip.workflow, {"stay": True})
    signals.send(run.id, "withdraw", None, OPERATOR)
    assert engine.work(run).ending == {"note": "{'book': 2} {'mail': 1}"}
    assert (trip.cancelled, statuses(run)) == (["hotel-booking", "flight-booking"], ["undone", "done", "undone"])
    assert statuses(run.rollbacks.get()) == ["done", "done"]
    verify()


@pytest.mark.parametrize(("stay", "status"), [(True, "cancelled"), (False, "completed")])
def test_an_operator_rolls_back_a_run_whether_or_not_it_has_finished(engine, stay, status):
    trip = define_trip()
    run = engine.start(trip.workflow, {"stay": stay})
    assert rolled_back(engine, run).ending == {"note": "Undone: book (2). Still standing: mail (1)."}
    assert rolled_back(engine, run).ending == {"note": "Undone: nothing. Still standing: mail (1)."}
    assert (engine.fresh(run).status, len(trip.cancelled)) == (status, 2)


def test_the_calls_of_children_are_undone_in_their_place(engine):
    trip = define_trip()
    rolled_back(
        engine, engine.start(trip.workflow, {"legs": ["a", "side trips", "e"], "side_trips": [["b", "c"], ["d"]]})
    )
    assert [each[0] for each in trip.cancelled] == list("edcba")
    verify()


def test_an_undo_that_needs_approval_waits_for_someone_other_than_who_asked(engine, cast):
    trip = define_trip(reviewers="finance")
    run = engine.start(trip.workflow, {"legs": ["flight"]})
    undoing = engine.work(rollback.request(run.id, cast.reviewing_operator.username))
    [request] = engine.pending(undoing)
    assert (request.request["arguments"], trip.cancelled) == ({"leg": "flight", "result": "flight-booking"}, [])
    assert not access.may_read_state(cast.reviewing_operator, undoing)
    with pytest.raises(NotAllowed):
        engine.approve(undoing, cast.reviewing_operator)
    assert (engine.approve(undoing, cast.reviewer).status, statuses(run)) == ("completed", ["undone"])


@pytest.mark.parametrize("how", ["rejected", "expired"])
def test_a_refused_undo_stops_the_rollback_before_older_calls_and_a_retry_asks_again(engine, cast, how):
    trip = define_trip(reviewers="finance")
    undoing = rolled_back(engine, engine.start(trip.workflow))
    if how == "rejected":
        engine.decide(engine.pending(undoing)[0], cast.reviewer, "reject")
    undoing = engine.after(undoing, days=8)
    assert (undoing.cause, how in undoing.ending["message"], trip.cancelled) == ("undo_refused", True, [])
    retrying.retry(undoing.id, OPERATOR)
    with pytest.raises(IllegalTransition, match="already begun"):
        rollback.request(undoing.rolls_back_id, OPERATOR)
    engine.approve(engine.work(undoing), cast.reviewer)
    assert trip.cancelled == ["hotel-booking"]


@pytest.mark.parametrize(
    ("answer", "hotel", "calls"),
    [
        ({"happened": True}, "undone", 2),
        ({"happened": False, "retry": True}, "undone", 3),
        ({"happened": False}, "done", 2),
    ],
)
def test_a_failed_undo_goes_to_a_person_before_any_older_call_is_touched(engine, cast, answer, hotel, calls):
    trip = define_trip(answering(NotDone("Too late to cancel."), None))
    run = engine.start(trip.workflow)
    undoing = engine.after(rolled_back(engine, run), days=400)
    [referral] = engine.pending(undoing)
    assert (referral.kind, len(trip.cancelled)) == ("undo_failed", 1)
    assert referral.request["evidence"][0]["values"]["What went wrong"] == "Too late to cancel."
    assert settle_doubt(engine, undoing, cast.operator, **answer).status == "completed"
    assert (statuses(run), len(trip.cancelled)) == (["undone", "done", hotel], calls)
    verify()


def test_an_undo_of_unknown_outcome_is_in_doubt_like_any_call(engine, cast):
    trip = define_trip(answering(Crash(), None))
    run = engine.start(trip.workflow, {"legs": ["flight"]})
    undoing = engine.after(rolled_back(engine, run), seconds=16)
    assert (engine.pending(undoing)[0].kind, statuses(run)) == ("in_doubt", ["done"])
    settle_doubt(engine, undoing, cast.operator, happened=True)
    assert (statuses(run), len(trip.cancelled)) == (["undone"], 1)


@pytest.mark.parametrize("happened", [True, False])
def test_a_rollback_waits_to_learn_whether_a_call_in_doubt_happened(engine, cast, happened):
    undone = []
    refund = define_refund(bank=answering(OSError()), undo=action(name="recall")(lambda order: undone.append(order)))
    run = engine.start(refund.workflow, SMALL)
    undoing = engine.after(rolled_back(engine, run), days=3)
    assert (undoing.status, undoing.seq < 5) == ("waiting", True)
    settle_doubt(engine, run, cast.operator, happened=happened)
    assert (engine.fresh(undoing).status, undone) == ("completed", ["A-1"] * happened)


def test_a_call_in_flight_is_waited_for_and_then_undone(engine):
    undone = []
    with frozen_in_its_call(engine, undo=action(name="recall")(lambda result: undone.append(result))) as refund:
        undoing = rolled_back(engine, refund.run)
        assert undoing.status == "waiting"
    assert (engine.work(undoing).status, engine.fresh(refund.run).status, undone) == (
        "completed",
        "cancelled",
        ["late"],
    )


def test_a_rollback_first_stops_every_child_that_the_cancellation_has_not_reached(engine, monkeypatch):
    trip = define_trip()
    parent = engine.advance(engine.start(trip.workflow, {"legs": ["side trips"], "side_trips": [["a"]]}, work=False))
    with monkeypatch.context() as slow:
        slow.setattr(controls, "cancel_children_of", lambda parent_id: None)
        undoing = engine.advance(rollback.request(parent.id, OPERATOR))
        engine.advance(parent.children.get())
    assert (engine.after(undoing, seconds=2).status, parent.children.get().effects.count()) == ("completed", 0)


def test_rollbacks_of_a_parent_and_its_child_undo_each_call_once(engine):
    trip = define_trip()
    for _ in range(5):
        trip.cancelled.clear()
        parent = engine.start(trip.workflow, {"legs": ["side trips"], "side_trips": [["a", "b"]]})
        both = [rollback.request(each.id, OPERATOR) for each in (parent, parent.children.get())]
        together(*[lambda each=each: engine.advance(each) for each in both])
        assert [engine.work(each).status for each in both] == ["completed"] * 2
        assert trip.cancelled == ["b-booking", "a-booking"]


def test_a_call_whose_action_is_no_longer_loaded_goes_to_a_person(engine):
    run = engine.start(define_trip().workflow, {"legs": ["flight"]})
    del actions.entries["book", 1]
    [referral] = engine.pending(rolled_back(engine, run))
    assert (referral.kind, referral.action) == ("undo_failed", "book")


def test_an_undo_gets_its_arguments_from_a_function_and_can_read_the_calls_files(engine):
    shredded = []

    @action
    def shred(document: File) -> None:
        shredded.append(document.read())

    @action(undo=Undo(shred, arguments=lambda result: {"document": result}))
    def print_out() -> File:
        return File.from_bytes("a.txt", b"content")

    flow = Workflow("flow", state=Trip, start="go")
    flow.step(name="go", to="end")(lambda state, ctx: perform(print_out.call(), then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    rolled_back(engine, engine.start(flow))
    assert shredded == [b"content"]


def test_a_rollback_is_not_rolled_back_and_cancelling_it_withdraws_its_referral(engine):
    undoing = rolled_back(engine, engine.start(define_trip(answering(NotDone())).workflow))
    with pytest.raises(IllegalTransition):
        rollback.request(undoing.id, OPERATOR)
    controls.cancel(undoing.id, OPERATOR)
    assert (engine.pending(undoing), Run.objects.count(), Effect.objects.filter(status="undone").count()) == ([], 2, 0)


@pytest.mark.parametrize("reversible", [True, False])
def test_a_reviewer_is_told_whether_the_call_can_be_undone(engine, reversible):
    refund = define_refund(undo=action(name="recall")(lambda order: None) if reversible else None)
    assert engine.pending(engine.start(refund.workflow))[0].request["reversible"] is reversible


def test_an_undo_that_could_not_be_called_is_a_mistake_in_the_definition():
    with pytest.raises(DefinitionError, match="needs 'iban'"):
        define_refund(undo=action(name="recall")(lambda iban: None))
    with pytest.raises(DefinitionError, match="takes an action"):
        define_refund(undo=lambda order: None)


def test_a_call_that_was_undone_by_hand_is_not_undone_again_by_another_rollback(engine, cast):
    trip = define_trip(answering(NotDone(), None), reviewers="finance")
    parent = engine.start(trip.workflow, {"legs": ["side trips"], "side_trips": [["a"]]})
    first, second = [rolled_back(engine, each) for each in (parent, parent.children.get())]
    settle_doubt(engine, engine.approve(first, cast.reviewer), cast.operator, happened=True)
    assert (engine.approve(second, cast.reviewer).status, len(trip.cancelled)) == ("completed", 1)


def test_an_operator_can_begin_afresh_where_a_workflows_own_rollback_was_refused(engine):
    run = engine.start(define_trip(reviewers="finance").workflow, {"stay": True})
    signals.send(run.id, "withdraw", None, OPERATOR)
    assert "expired" in engine.after(engine.work(run), days=8).ending["note"]
    assert len(engine.pending(rolled_back(engine, run))) == 1


def test_a_rollback_gets_past_any_number_of_calls_that_have_no_undo(engine, monkeypatch):
    monkeypatch.setattr(rollback, "_PAGE", 2)
    run = engine.start(define_trip().workflow, {"legs": ["flight", *["mail"] * 4]})
    assert rolled_back(engine, run).ending == {"note": "Undone: book (1). Still standing: mail (4)."}


def test_a_call_that_lands_after_it_was_written_off_is_undone_too(engine, cast):
    undone = []
    with frozen_in_its_call(engine, undo=action(name="recall")(lambda result: undone.append(result))) as refund:
        settle_doubt(engine, engine.after(refund.run, seconds=16), cast.operator, happened=False)
    rolled_back(engine, refund.run)
    assert undone == ["late"]


def test_an_agent_cannot_cancel_the_rollback_of_its_own_run(engine, cast):
    run = engine.start(define_trip(reviewers="finance").workflow, started_by=cast.agent.username)
    assert [access.may(cast.agent, "cancel", each) for each in (run, rolled_back(engine, run))] == [True, False]
