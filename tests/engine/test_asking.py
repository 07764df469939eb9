import enum
import itertools
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from agentflow import Workflow, action, ask, done
from agentflow.engine import controls, doorbell, presence, scheduler
from agentflow.engine.models import Effect
from agentflow.engine.transition import Transition
from agentflow.engine.versions import deploys
from agentflow.workflow.actions import actions
from agentflow.workflow.requests import AskEach, Proceed
from approvals import obligations
from approvals.errors import Outdated
from approvals.models import Decision, Obligation
from audit import codec
from audit.models import Event
from audit.verification import verify
from tests.support import storage
from tests.support.refunds import define_refund
from tests.support.waiting import together

WAYS = {"title": "Sure?", "reviewers": "finance", "timeout": timedelta(days=1)}


class Notes(BaseModel):
    notes: list[str] = []


def test_nothing_runs_until_a_person_approves_and_then_it_runs_once(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    assert (run.status, run.step, refund.calls) == ("waiting", "review", [])

    run = engine.approve(run, cast.reviewer)

    assert refund.calls == [("A-1", Decimal("120.00"), f"{run.id}-1")]
    assert (run.status, run.step) == ("completed", "refunded")
    assert run.read_state().value["receipt"] == "receipt-1"
    assert run.read_state().value["decided_by"] == ["sample-reviewer"]
    assert engine.kinds(run) == [
        *("run.started", "effect.intended", "obligation.opened", "decision.approve", "obligation.approved"),
        *("effect.started", "effect.done", "step.entered", "run.completed"),
    ]
    assert verify().events == 9


def test_a_rejection_and_its_reason_reach_the_next_step(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Wrong order\x00!")
    run = engine.work(run)
    assert (run.step, refund.calls, run.effects.get().status) == ("declined", [], "dropped")
    assert run.read_state().value["comment"] == "Wrong order\x00!"


def test_silence_never_approves(engine):
    refund = define_refund()
    run = engine.start(refund.workflow)
    assert engine.after(run, days=1, hours=23).status == "waiting"
    run = engine.after(run, hours=1)
    assert (run.step, refund.calls, Obligation.objects.get().status) == ("expired", [], "expired")


def test_a_late_decision_is_refused_before_the_scheduler_notices(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    [obligation] = engine.pending(run)
    engine.move_clock(days=2)
    with pytest.raises(Outdated, match="expired"):
        engine.decide(obligation, cast.reviewer)
    assert (Obligation.objects.get().status, engine.fresh(run).step) == ("expired", "expired")
    assert not Decision.objects.exists()


@pytest.mark.parametrize("microseconds_left", [0, 1])
def test_of_an_approval_and_the_deadline_in_one_instant_one_wins_everywhere(engine, cast, microseconds_left):
    refund, reviewer = define_refund(), cast.reviewer
    run = engine.start(refund.workflow)
    [obligation] = engine.pending(run)
    storage.set_clock(f"timestamptz '{obligation.deadline - timedelta(microseconds=microseconds_left)}'")

    together(lambda: engine.decide(obligation, reviewer), lambda: obligations.expire(obligation))
    run = engine.work(run)

    settled = [kind for kind in engine.kinds(run) if kind in ("obligation.approved", "obligation.expired")]
    outcome = (Obligation.objects.get().status, settled, run.step, len(refund.calls))
    if microseconds_left:
        assert outcome == ("approved", ["obligation.approved"], "refunded", 1)
    else:
        assert outcome == ("expired", ["obligation.expired"], "expired", 0)


def test_an_argument_computed_afresh_each_time_runs_as_the_reviewer_saw_it(engine, cast):
    ran, numbers = [], itertools.count(7)

    @action
    def send(number: int, copies: int = 3):
        ran.append((number, copies))

    flow = Workflow("lottery", state=Notes, start="draw")
    flow.step(name="draw", to="end")(
        lambda state, ctx: ask(send.call(str(next(numbers))), **WAYS, approved="end", rejected="end", timed_out="end")
    )
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow)

    assert engine.pending(run)[0].request["arguments"] == {"number": 7, "copies": 3}
    assert ran == []
    engine.approve(run, cast.reviewer)
    assert ran == [(7, 3)]


def test_a_sign_off_has_no_call(engine, cast):
    flow = Workflow("sign-off", state=Notes, start="check")
    flow.step(name="check", to=["yes", "no"])(
        lambda state, ctx: ask(None, **WAYS, approved="yes", rejected="no", timed_out="no")
    )
    flow.step(name="yes")(lambda state, ctx: done(f"{ctx.decision.status} {ctx.decision.arguments} {ctx.result}"))
    flow.step(name="no")(lambda state, ctx: done())
    run = engine.approve(engine.start(flow), cast.reviewer)
    assert (run.step, run.ending, Effect.objects.count()) == ("yes", {"note": "approved None None"}, 0)


def test_a_run_goes_on_when_the_process_dies_between_the_approval_and_the_ring(engine, cast, monkeypatch):
    refund = define_refund()
    run = engine.start(refund.workflow)
    with monkeypatch.context() as dead:
        dead.setattr(doorbell, "ring", lambda *_: False)
        engine.decide(engine.pending(run)[0], cast.reviewer)

    rung = []
    monkeypatch.setattr(doorbell, "ring", lambda run_id, *_: rung.append(run_id) or True)
    engine.move_clock(seconds=3)
    scheduler.tick()
    assert rung == [], "With no worker, the queue would grow for ever."
    engine.move_clock(seconds=4)
    presence.Presence(presence.WORKER).beat(**deploys.loaded())
    scheduler.tick()

    assert rung == [run.id]
    assert engine.advance(run).status == "completed"
    assert (len(refund.calls), Obligation.objects.count()) == (1, 1)


def test_a_decision_and_the_waking_of_its_run_commit_together_or_not_at_all(engine, cast, monkeypatch):
    run = engine.start(define_refund().workflow)
    monkeypatch.setattr(Transition, "write", lambda self: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        engine.decide(engine.pending(run)[0], cast.reviewer)
    assert (Obligation.objects.get().status, Decision.objects.count()) == ("pending", 0)


def test_an_approval_past_its_validity_runs_nothing(engine, cast):
    refund = define_refund(asking={"valid_for": timedelta(hours=1)})
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    run = engine.after(run, hours=1)
    assert (run.step, run.read_state().value["error"], refund.calls) == ("not_done", "lapsed", [])


def test_stored_arguments_that_are_not_the_approved_ones_never_run(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    effect = run.effects.get()
    other = codec.encode({"order": "A-1", "amount": Decimal("9999.00")})
    run.effects.update(arguments_box=run.cipher.encrypt(other, effect.place("arguments")))
    run = engine.work(run)
    assert (run.read_state().value["error"], refund.calls) == ("changed", [])


def test_an_approval_made_up_in_the_database_never_runs(engine, cast):
    refund = define_refund(asking={"quorum": 2})
    run = engine.start(refund.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    with storage.past_the_triggers() as cursor:
        cursor.execute("UPDATE approvals_obligation SET status = 'approved', settled_at = now(), quorum = 1")
        cursor.execute("UPDATE engine_run SET status = 'ready', stand = 'call', ring_at = now()")
    assert (engine.work(run).read_state().value["error"], refund.calls) == ("changed", [])


def test_a_redeployed_action_does_not_add_an_argument_that_nobody_saw(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    del actions.entries["pay_back", 1]

    @action
    def pay_back(order: str, amount: Decimal, fee: int = 5):
        refund.calls.append(fee)

    run = engine.approve(run, cast.reviewer)
    assert (run.read_state().value["error"], refund.calls) == ("changed", [])


def test_a_decision_settles_while_the_run_is_paused_and_runs_after_it_resumes(engine, cast):
    refund = define_refund()
    run = engine.start(refund.workflow)
    controls.pause(run.id, "sample-operator")
    assert (engine.approve(run, cast.reviewer).status, refund.calls) == ("paused", [])
    controls.resume(run.id, "sample-operator")
    assert (engine.work(run).status, len(refund.calls)) == ("completed", 1)


def test_requests_asked_together_are_decided_in_any_order_and_run_in_theirs(engine, cast):
    ran = []

    @action
    def send(name: str) -> str:
        ran.append(name)
        return name.upper()

    flow = Workflow("several", state=Notes, start="ask_all")

    @flow.step(to="collect")
    def ask_all(state, ctx):
        ways = dict.fromkeys(("approved", "rejected", "timed_out"), "collect")
        return AskEach(tuple(ask(send.call(name), **WAYS, **ways) for name in "abc"))

    @flow.step(to="collect")
    def collect(state, ctx):
        state.notes.append(f"{ctx.decision.status} {ctx.result}")
        return Proceed() if len(state.notes) < 3 else done()

    run = engine.start(flow)
    first, second, third = engine.pending(run)
    engine.decide(third, cast.reviewer)
    engine.decide(second, cast.reviewer, "reject")
    assert (engine.work(run).status, ran) == ("waiting", [])
    engine.decide(first, cast.reviewer)

    assert engine.work(run).read_state().value["notes"] == ["approved A", "rejected None", "approved C"]
    assert ran == ["a", "c"]


class Currency(enum.StrEnum):
    EUR = "EUR"


def test_requests_asked_together_with_one_business_key_never_wait_for_each_other(engine, cast):
    ran = []

    @action(once=lambda: "the same")
    def send(amounts: dict[Currency, int]):
        ran.append(amounts)

    flow = Workflow("twins", state=Notes, start="ask_all")
    ways = dict.fromkeys(("approved", "rejected", "timed_out", "failed"), "collect")
    flow.step(name="ask_all", to="collect")(
        lambda state, ctx: AskEach(tuple(ask(send.call({"EUR": n}), **WAYS, **ways) for n in (1, 2)))
    )
    flow.step(name="collect", to="collect")(lambda state, ctx: done(ctx.error.cause) if ctx.error else Proceed())
    run = engine.start(flow)
    for obligation in reversed(engine.pending(run)):
        engine.decide(obligation, cast.reviewer)
    assert (engine.work(run).ending, ran) == ({"note": "duplicate"}, [{Currency.EUR: 1}])


def test_a_request_records_the_file_of_the_step_that_asked(engine):
    refund = define_refund()
    review = refund.workflow.steps.pop("review")
    refund.workflow.step(name="review", to=review.to)(lambda state, ctx: review.function(state, ctx))
    run = engine.start(refund.workflow)
    opened = Event.objects.get(kind="obligation.opened").read(run.cipher)
    assert opened.data["code"]["file"] == "test_asking.py"
