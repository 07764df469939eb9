import pytest
from pydantic import BaseModel

from agentflow import File, NotDone, Workflow, done, spawn, wait_for
from agentflow.engine import controls
from agentflow.engine.models import Run
from agentflow.engine.repairs import retrying
from agentflow.engine.transition import IllegalTransition
from approvals.errors import NotAllowed
from audit.verification import verify
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, together


class Case(BaseModel):
    file: File | None = None


def parent_of(child, given=lambda state: {}, failed=None):
    flow = Workflow("parent", state=Case, start="delegate")

    @flow.step(to=["finish"])
    def delegate(state, ctx):
        return spawn(child, given(state), then="finish", failed=failed)

    @flow.step()
    def finish(state, ctx):
        return done(
            ctx.error.cause if ctx.error else f"{type(ctx.result).__name__} {getattr(ctx.result, 'receipt', '')}"
        )

    return flow


def refusing_once(calls):
    if len(calls) == 1:
        raise NotDone("Closed")
    return "second"


def test_a_parent_sleeps_while_its_child_waits_and_then_gets_its_typed_state(engine, cast):
    parent = engine.start(parent_of(define_refund().workflow))
    assert (parent.status, engine.after(parent, days=1).seq) == ("waiting", parent.seq)
    engine.approve(parent.children.get(), cast.reviewer)
    assert engine.fresh(parent).ending == {"note": "Refund receipt-1"}
    verify()


def test_whoever_started_the_parent_cannot_approve_for_the_child(engine, cast):
    parent = engine.start(parent_of(define_refund().workflow), started_by=cast.reviewing_operator.username)
    with pytest.raises(NotAllowed):
        engine.approve(parent.children.get(), cast.reviewing_operator)


def test_a_file_is_handed_to_the_child(engine):
    reader = Workflow("reader", state=Case, start="read")
    reader.step(name="read")(lambda state, ctx: done(state.file.read().decode()))
    parent = engine.start(parent_of(reader, lambda state: state), {"file": File.from_bytes("a", b"content")})
    assert parent.children.get().ending == {"note": "content"}


def test_a_failed_child_takes_the_failed_way(engine):
    child = define_refund(bank=refusing_once, failed=None).workflow
    parent = engine.start(parent_of(child, lambda state: {"amount": 1}, failed="finish"))
    assert parent.ending == {"note": "child_failed"}


@pytest.mark.parametrize("retried", ["parent", "child"])
def test_retrying_either_goes_on_with_the_same_child(engine, retried):
    child = define_refund(bank=refusing_once, failed=None).workflow
    parent = engine.start(parent_of(child, lambda state: {"amount": 1}))
    assert (parent.status, parent.cause) == ("failed", "child_failed")
    retrying.retry(parent.id if retried == "parent" else parent.children.get().id, "sample-operator")
    assert (engine.work(parent).ending, Run.objects.count()) == ({"note": "Refund second"}, 2)


def test_a_cancelled_child_is_reported_to_its_parent(engine):
    parent = engine.start(parent_of(define_refund().workflow, failed="finish"))
    controls.cancel(parent.children.get().id, "sample-operator")
    assert engine.work(parent).ending == {"note": "child_cancelled"}


@pytest.mark.parametrize("dies_first", [False, True])
def test_cancelling_reaches_the_child(engine, monkeypatch, dies_first):
    parent = engine.start(parent_of(define_refund().workflow))
    with monkeypatch.context() as dead:
        if dies_first:
            dead.setattr(controls, "cancel_children_of", lambda parent_id: None)
        controls.cancel(parent.id, "sample-operator")
    child = engine.work(parent.children.get())
    assert (child.status, engine.pending(child)) == ("cancelled", [])


def test_a_child_that_ends_while_its_parent_is_cancelled_never_deadlocks(engine):
    flow = parent_of(define_refund().workflow, lambda state: {"amount": 1})
    for _ in range(10):
        parent = engine.advance(engine.start(flow, work=False))
        child = parent.children.get()
        outcomes = together(
            lambda child=child: engine.advance(child),
            lambda parent=parent: controls.cancel(parent.id, "sample-operator"),
        )
        assert [type(outcome) for outcome in outcomes] == [Run, Run]
        assert (engine.work(parent).status, engine.fresh(child).is_finished) == ("cancelled", True)


def test_a_child_cannot_be_retried_once_its_parent_has_gone_on_without_it(engine):
    refund = define_refund(bank=refusing_once, failed=None)
    child = engine.start(parent_of(refund.workflow, lambda state: {"amount": 1}, failed="finish")).children.get()
    with pytest.raises(IllegalTransition, match="gone on without it"):
        retrying.retry(child.id, "sample-operator")
    assert (engine.work(child).status, len(refund.calls)) == ("failed", 1)


@pytest.mark.parametrize(("amount", "children", "calls"), [(1, 1, 1), (100, 2, 0)])
def test_a_cancelled_child_is_replaced_on_retry_only_if_it_made_no_call(engine, amount, children, calls):
    def cancel_child():
        controls.cancel(Run.objects.exclude(parent=None).get().id, "sample-operator")
        return "paid"

    refund = define_refund(bank=lambda calls: in_background(cancel_child).result())
    parent = engine.start(parent_of(refund.workflow, lambda state: {"amount": amount}))
    cancel_child()
    assert engine.work(parent).cause == "child_cancelled"
    retrying.retry(parent.id, "sample-operator")
    assert (engine.work(parent).children.count(), len(refund.calls)) == (children, calls)


def test_cancelling_reaches_a_child_that_its_parent_had_gone_on_without(engine):
    child = define_refund(bank=refusing_once, failed=None).workflow
    flow = Workflow("parent", state=Case, start="delegate")
    flow.step(name="delegate", to="rest")(lambda state, ctx: spawn(child, {"amount": 1}, then="rest", failed="rest"))
    flow.step(name="rest", to="rest")(lambda state, ctx: wait_for("news", then="rest"))
    parent = controls.cancel(engine.start(flow).id, "sample-operator")
    assert parent.children.get().status == "cancelled"
