from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel

from agentflow import (
    DefinitionError,
    Failure,
    File,
    InvalidInput,
    NotDone,
    TryAgain,
    Workflow,
    action,
    done,
    perform,
    sleep,
    spawn,
    wait_for,
)
from agentflow.testing import Effect, Refused
from tests.support.refunds import Refund, define_refund

ARGUMENTS = {"order": "A-1", "amount": Decimal("120.00")}


class Notes(BaseModel):
    seen: list = []


class Receipt(BaseModel):
    number: int


def define(*steps, **options):
    """Each step may lead to any."""
    workflow = Workflow("sample", state=Notes, start=steps[0].__name__, **options)
    for step in steps:
        workflow.step(to=[each.__name__ for each in steps])(step)
    return workflow


def raising(error):
    def function(*args, **kwargs):
        raise error

    return function


def test_a_run_shows_its_request_and_then_its_effect_and_typed_state(agentflow):
    run = agentflow.start(define_refund().workflow)
    [request] = run.requests
    assert (request.kind, request.title, request.reviewers) == ("approval", "Refund 120.00 on order A-1", ["finance"])
    assert (request.action, request.arguments) == ("pay_back", ARGUMENTS)
    assert run.effects == [Effect("pay_back", ARGUMENTS, "intended")]

    run.approve(comment="Fine.")

    assert (run.workflow, run.status, run.step, run.requests, run.error) == (
        "refund",
        "completed",
        "refunded",
        [],
        None,
    )
    assert run.state == Refund(receipt="receipt-1", decided_by=["sample-reviewer-1"], comment="Fine.")
    assert run.effects == [Effect("pay_back", ARGUMENTS, "done", "receipt-1")]


def test_approving_makes_up_the_quorum_and_a_named_person_has_one_vote(agentflow):
    run = agentflow.start(define_refund(asking={"quorum": 3, "reviewers": ["legal", "finance"]}).workflow)
    run.approve(by="sample-reviewer-1")
    run.approve(by="sample-reviewer-1")
    run.expect("waiting", "review")
    run.approve()
    assert run.state.decided_by == ["sample-reviewer-1", "sample-reviewer-2", "sample-reviewer-3"]


def test_a_sample_reviewer_joins_each_group_that_is_asked(agentflow):
    asking = {}
    refund = define_refund(asking=asking)
    for group in ("finance", "legal"):
        asking["reviewers"] = group
        run = agentflow.start(refund.workflow)
        assert run.requests[0].reviewers == [group]
        run.reject(comment="No.")
        assert (run.step, run.state.comment, run.effects[0].status) == ("declined", "No.", "dropped")


def test_decisions_meet_the_real_rules(agentflow):
    refund = define_refund()
    run = agentflow.start(refund.workflow, requested_by="sample-clerk")
    [request] = run.requests
    with pytest.raises(Refused, match="your own request"):
        run.approve(by="sample-clerk")
    with pytest.raises(Refused, match="answer it with `approve` or `reject`"):
        run.settle(happened=True)
    agentflow.move_clock(days=2)
    with pytest.raises(Refused, match="expired before your decision"):
        request.approve()
    with pytest.raises(Refused, match=r"Nobody is asked.\nrefund: completed at 'expired'"):
        run.approve()
    assert refund.calls == []


@pytest.mark.parametrize(
    ("answer", "step", "receipt"),
    [
        ({"happened": True, "result": "found"}, "refunded", "found"),
        ({"happened": False}, "not_done", None),
        ({"happened": False, "retry": True}, "refunded", "second"),
    ],
)
def test_a_doubt_is_settled(agentflow, answer, step, receipt):
    refund = define_refund(bank=raising(ConnectionError()))
    run = agentflow.start(refund.workflow, {"amount": "5"})
    assert ([each.kind for each in run.requests], run.effects[0].status) == (["in_doubt"], "in_doubt")
    with pytest.raises(Refused, match="answer it with `settle`"):
        run.approve()
    agentflow.stand_in(refund.action, lambda: "second")
    run.settle(**answer)
    assert (run.status, run.step, run.state.receipt) == ("completed", step, receipt)


def test_backoffs_are_skipped_by_moving_the_clock(agentflow):
    refund = define_refund(bank=lambda calls: "paid" if len(calls) == 3 else raising(TryAgain(after=3600))())
    before = agentflow.now
    run = agentflow.start(refund.workflow, {"amount": "5"})
    assert (run.step, run.effects[0].attempts) == ("refunded", 3)
    assert (agentflow.now - before) // timedelta(hours=1) == 2


def test_each_timer_on_the_way_fires_at_its_own_time(agentflow):
    def daily(state, ctx):
        state.seen.append((ctx.now - began).days)
        return sleep(timedelta(days=1), then="daily")

    began = agentflow.now
    run = agentflow.start(define(daily))
    agentflow.move_clock(timedelta(days=3), hours=12)
    assert run.state.seen == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="only moves forwards"):
        agentflow.move_clock(days=-1)


def test_a_run_is_signalled_paused_resumed_and_cancelled(agentflow):
    def listen(state, ctx):
        state.seen.append(ctx.result)
        return wait_for("number", then="listen")

    run = agentflow.start(define(listen, signals={"number": int}))
    assert repr(run) == "<sample: waiting at 'listen', for a signal: number>"
    with pytest.raises(InvalidInput, match="payload"):
        run.signal("number", "one")
    run.pause()
    run.signal("number", "1")
    assert (run.status, run.state.seen) == ("paused", [None])
    run.resume()
    assert (run.status, run.state.seen) == ("waiting", [None, 1])
    run.cancel()
    with pytest.raises(Refused, match=r"takes no more signals.\nsample: cancelled at 'listen'"):
        run.signal("number", 2)


def test_a_failed_run_says_where_it_stands_and_can_be_retried(agentflow):
    rates = {}

    def convert(state, ctx):
        return done(rates["EUR"])

    run = agentflow.start(define(convert))
    assert (run.error, run.error.cause) == ("KeyError: 'EUR'", "error")
    with pytest.raises(AssertionError) as failure:
        run.expect("completed")
    assert str(failure.value).startswith("The run should be completed.\nsample: failed at 'convert' (error): KeyError")
    assert 'return done(rates["EUR"])' in str(failure.value)

    rates["EUR"] = "1.00"
    run.retry()
    assert run.note == "1.00"
    with pytest.raises(AssertionError, match="should be completed at 'elsewhere'"):
        run.expect("completed", "elsewhere")


def test_the_requests_of_children_are_reached_through_their_parent(agentflow):
    refund = define_refund()

    def fan_out(state, ctx):
        return spawn(refund.workflow, [{"order": "A"}, {"order": "B"}], then="gather")

    def gather(state, ctx):
        state.seen = [child.receipt for child in ctx.result]
        return done()

    run = agentflow.start(define(fan_out, gather))
    assert [child.state.order for child in run.children] == ["A", "B"]
    assert agentflow.runs == [run, *run.children]
    with pytest.raises(Refused, match=r"(?s)2 requests are pending.*pending: Refund 120.00 on order B"):
        run.approve()
    run.requests[1].approve()
    run.reject()
    assert run.state.seen == [None, "receipt-1"]


def test_a_run_is_rolled_back(agentflow):
    returned = []

    @action
    def take_back(result: str) -> None:
        returned.append(result)

    run = agentflow.start(define_refund(undo=take_back).workflow, {"amount": "5"})
    rollback = run.roll_back()
    assert (rollback.status, rollback.state.undone) == ("completed", {"pay_back": 1})
    assert (returned, run.effects[0].status) == (["receipt-1"], "undone")


def test_a_run_that_the_code_under_test_starts_is_found(agentflow):
    workflow = define_refund().workflow
    started = workflow.start({"amount": "5"}, key="ticket-1")
    agentflow.work()
    [run] = agentflow.runs
    assert (run.id, run.status) == (started.id, "completed")
    assert agentflow.start(workflow, key="ticket-1") == run


def test_a_run_is_seeded_at_a_step_with_its_context(agentflow):
    refund = define_refund()
    paid = agentflow.start(refund.workflow, at="refunded", result="R-7", decision="approved")
    unpaid = agentflow.start(refund.workflow, at="not_done", error=Failure("Too late.", "lapsed"))
    assert paid.state == Refund(receipt="R-7", decided_by=["sample-reviewer-1"])
    assert (unpaid.step, unpaid.state.error, refund.calls) == ("not_done", "lapsed", [])


def test_a_seeded_result_has_the_type_that_it_would_have_had(agentflow):
    @action
    def pay() -> Receipt: ...

    def first(state, ctx): ...

    def second(state, ctx):
        return done(repr(ctx.result))

    workflow = define(first, second, signals={"paid": Receipt})
    for source in ({"result_of": pay}, {"signal": "paid"}):
        assert agentflow.start(workflow, at="second", result=Receipt(number=7), **source).note == "Receipt(number=7)"


@pytest.mark.parametrize(
    ("seed", "complaint"),
    [
        ({"at": "refundid"}, "has no step 'refundid'. It has review, refunded"),
        ({"result": "R-7"}, "name a later one with at="),
        ({"at": "refunded", "decision": "yes"}, "one of approved, rejected, expired"),
        ({"at": "refunded", "result": Receipt(number=7)}, "result_of: Name the action"),
    ],
)
def test_a_seed_that_makes_no_sense_is_refused(agentflow, seed, complaint):
    with pytest.raises(InvalidInput, match=complaint):
        agentflow.start(define_refund().workflow, **seed)


def test_a_stand_in_keeps_the_types_of_its_action(agentflow):
    @action
    def pay(amount: Decimal, fee: int = 2) -> Receipt:
        raise AssertionError("The real one ran.")

    async def fake(amount, fee):
        return {"number": int(amount.scaleb(2)) + fee}

    def paying(state, ctx):
        return done(repr(ctx.result)) if ctx.result else perform(pay.call("1.50"), then="paying")

    agentflow.stand_in(pay, fake)
    run = agentflow.start(define(paying))
    assert (run.note, run.effects[0].result) == ("Receipt(number=152)", Receipt(number=152))


def test_a_precondition_and_a_reconcile_have_stand_ins(agentflow):
    real = raising(AssertionError("The real one ran."))
    refund = define_refund(bank=raising(TimeoutError()), precondition=lambda: real(), reconcile=lambda: real())
    agentflow.stand_in(refund.action, precondition=lambda order: order == "open", reconcile=lambda order: f"R-{order}")
    closed, opened = (agentflow.start(refund.workflow, {"order": each, "amount": "5"}) for each in ("closed", "open"))
    assert (closed.effects[0].error.cause, opened.state.receipt) == ("precondition", "R-open")


@pytest.mark.parametrize(
    ("parts", "complaint"),
    [
        ({}, "needs a function"),
        ({"function": lambda ordre: ""}, "asks for 'ordre', which is not a parameter of 'pay_back'"),
        ({"reconcile": raising(NotDone())}, "has no reconcile to stand in for"),
    ],
)
def test_a_stand_in_that_does_not_fit_is_refused(agentflow, parts, complaint):
    with pytest.raises(DefinitionError, match=complaint):
        agentflow.stand_in(define_refund().action, **parts)


def test_a_test_reads_a_file_that_its_run_has_made(agentflow):
    class Letter(BaseModel):
        file: File | None = None

    def write(state, ctx):
        state.file = File.from_bytes("letter.txt", b"Dear customer")
        return done()

    workflow = Workflow("letter", state=Letter, start="write")
    workflow.step()(write)
    run = agentflow.start(workflow)
    assert run.read_file(run.state.file) == b"Dear customer"


def test_a_slip_in_a_test_says_what_to_write(agentflow):
    refund = define_refund()
    with pytest.raises(DefinitionError, match="the Workflow or Agent itself"):
        agentflow.start("refund")
    with pytest.raises(DefinitionError, match="must be a function"):
        agentflow.stand_in(refund.action, "a receipt")
    with pytest.raises(ValueError, match="days=2"):
        agentflow.move_clock(2)
    with pytest.raises(DefinitionError, match="a dictionary of its fields"):
        agentflow.start(refund.workflow).answer("yes")


def test_a_step_can_be_started_after_its_request_was_sent_back(agentflow):
    def revise(state, ctx):
        return done(ctx.decision.status)

    assert agentflow.start(define(revise), at="revise", decision="returned").note == "returned"
