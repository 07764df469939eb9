from decimal import Decimal

import pytest
from django.db import connection
from pydantic import BaseModel

from agentflow import File, InvalidInput, NotDone, Workflow, action, done, perform, spawn, wait_for
from agentflow.engine import access, controls, lineage, signals
from agentflow.engine.repairs import forks, rollback
from agentflow.engine.transition import IllegalTransition
from approvals.errors import NotAllowed
from audit.verification import verify
from tests.agents.scripted import PROMPT, calls, define_shop, output, transcript
from tests.support.refunds import SMALL, answering, define_refund, define_signed_off, settle_doubt
from tests.support.waiting import in_background

OPERATOR = "sample-operator"


class Case(BaseModel):
    file: File | None = None


def fork(engine, run, at=1, **options):
    """`at` is a seq, or a kind of event for the last such one."""
    kinds = engine.kinds(run)
    seq = at if isinstance(at, int) else len(kinds) - kinds[::-1].index(at)
    return engine.work(forks.fork(run.id, seq, OPERATOR, **options))


def alerts(obligation):
    return [block["text"] for block in obligation.request["evidence"] if block["block"] == "alert"]


@pytest.mark.parametrize("at", ["run.started", "obligation.opened", "obligation.approved", "effect.done"])
def test_a_fork_asks_for_its_own_approval_and_tells_the_reviewer_what_the_original_did(engine, cast, at):
    refund = define_refund()
    original = engine.approve(engine.start(refund.workflow), cast.reviewer)
    forked = fork(engine, original, at)
    assert alerts(engine.pending(forked)[0]) == [
        f"This run is a fork, and run {str(original.id)[:8]} has already made this very call."
    ]
    assert len(refund.calls) == 1
    engine.approve(forked, cast.reviewer)
    assert len({key for *_, key in refund.calls}) == 2
    verify()


def test_a_fork_from_after_a_call_has_its_result_and_does_not_make_it(engine, cast):
    refund = define_refund()
    original = engine.approve(engine.start(refund.workflow), cast.reviewer)
    again = fork(engine, fork(engine, original, "run.completed"))
    assert (again.read_state(), len(refund.calls), again.origin_id) == (original.read_state(), 1, original.id)


def test_a_fork_from_before_a_signal_waits_for_its_own_and_one_from_after_it_has_it(engine):
    flow = Workflow("flow", state=Case, start="listen", signals={"price": Decimal})
    flow.step(name="listen", to="heard")(lambda state, ctx: wait_for("price", then="heard"))
    flow.step(name="heard")(lambda state, ctx: done(f"{ctx.signal} {ctx.result!r} {state.file.read()}"))
    original = engine.start(flow, {"file": {"name": "a", "text": "x"}}, work=False)
    signals.send(original.id, "price", "10.10", OPERATOR)
    original = engine.work(original)
    assert fork(engine, original, "signal.received").stand == "signal"
    assert fork(engine, original, "step.entered").ending == original.ending == {"note": "price Decimal('10.10') b'x'"}


@pytest.mark.parametrize(
    ("answer", "ending", "made"),
    [
        ({"happened": True}, ("receipt-1", None), 1),
        ({"happened": False, "retry": True}, ("receipt-2", None), 2),
        ({"happened": False}, (None, "repeat_refused"), 1),
    ],
)
def test_a_call_that_needed_no_approval_is_repeated_only_if_an_operator_agrees(engine, cast, answer, ending, made):
    refund = define_refund()
    forked = engine.after(fork(engine, engine.start(refund.workflow, SMALL)), days=400)
    assert (engine.pending(forked)[0].kind, len(refund.calls)) == ("repeat", 1)
    state = settle_doubt(engine, forked, cast.operator, **answer).read_state().value
    assert ((state["receipt"], state["error"]), len(refund.calls)) == (ending, made)
    verify()


def test_a_result_that_a_fork_only_borrowed_is_not_its_to_undo(engine, cast):
    undone = []
    refund = define_refund(undo=action(name="recall")(lambda order: undone.append(order)))
    forked = settle_doubt(engine, fork(engine, engine.start(refund.workflow, SMALL)), cast.operator, happened=True)
    assert (engine.work(rollback.request(forked.id, OPERATOR)).status, undone) == ("completed", [])


def test_a_business_key_holds_even_if_an_operator_agrees(engine, cast):
    refund = define_refund(once=lambda order: order)
    forked = fork(engine, engine.start(refund.workflow, SMALL))
    forked = settle_doubt(engine, forked, cast.operator, happened=False, retry=True)
    assert (forked.read_state().value["error"], len(refund.calls)) == ("duplicate", 1)


def test_nobody_is_asked_about_a_call_that_no_relative_made_or_can_still_make(engine):
    refund = define_refund(bank=answering(NotDone(), "paid"), failed=None)
    original = engine.start(refund.workflow, SMALL)
    early = fork(engine, original)
    assert "has not finished" in alerts(engine.pending(early)[0])[0]
    for run in (original, early):
        controls.cancel(run.id, OPERATOR)
    assert (engine.pending(early), fork(engine, original).step) == ([], "refunded")
    assert "already made" in alerts(engine.pending(fork(engine, original))[0])[0]


def test_the_children_of_a_fork_do_not_repeat_those_of_the_original(engine):
    refund = define_refund()
    parent = Workflow("parent", state=Case, start="go")
    parent.step(name="go", to="end")(lambda state, ctx: spawn(refund.workflow, [SMALL], then="end"))
    parent.step(name="end")(lambda state, ctx: done(ctx.result[0].receipt))
    original = engine.start(parent)
    assert (engine.pending(fork(engine, original).children.get())[0].kind, len(refund.calls)) == ("repeat", 1)
    assert fork(engine, original, "run.completed").ending == {"note": "receipt-1"}


@pytest.mark.parametrize("generations", [1, 2])
def test_a_sign_off_is_not_inherited_however_long_ago_it_was_given(engine, cast, generations):
    paid = []
    run = engine.approve(engine.start(define_signed_off(paid)), cast.reviewer)
    run = fork(engine, run, "effect.intended")
    if generations == 2:
        run = fork(engine, run)
    [again] = engine.pending(run)
    assert (run.status, run.step, again.title, again.reviewers) == ("waiting", "pay", "Go ahead?", ["finance"])
    assert (engine.pending(engine.approve(run, cast.reviewer))[0].kind, paid) == ("repeat", [1])
    verify()


def test_a_fork_whose_sign_off_is_refused_is_cancelled(engine, cast):
    forked = fork(engine, engine.approve(engine.start(define_signed_off([])), cast.reviewer), "effect.intended")
    engine.decide(engine.pending(forked)[0], cast.reviewer, "reject")
    assert engine.work(forked).status == "cancelled"


def test_forking_gives_no_sight_of_the_state_and_no_say_in_its_approvals(engine, cast):
    original = engine.start(define_refund().workflow)
    forked = engine.work(forks.fork(original.id, 1, cast.reviewing_operator.username))
    assert not access.may_read_state(cast.reviewing_operator, forked)
    with pytest.raises(NotAllowed):
        engine.approve(forked, cast.reviewing_operator)


def test_a_forked_agent_has_the_conversation_so_far_and_asks_for_the_calls_still_to_come(engine, cast):
    shop = define_shop([calls("refund", amount=1), calls("refund", amount=2)], "Done.", "Done again.")
    original = engine.start(shop.agent, PROMPT)
    for obligation in engine.pending(original):
        engine.decide(obligation, cast.reviewer)
    kinds = engine.kinds(engine.work(original))
    forked = fork(engine, original, kinds.index("run.proceeded"))
    assert [each.request["arguments"]["amount"] for each in engine.pending(forked)] == [2]
    forked = engine.approve(forked, cast.reviewer)
    assert (output(forked), transcript(forked)[:3]) == ("Done again.", transcript(engine.fresh(original))[:3])
    assert len(transcript(forked)) == len(transcript(engine.fresh(original)))


def test_a_fork_can_begin_paused_and_takes_no_key_that_is_in_use(engine):
    original = engine.start(define_refund().workflow, key="T-1")
    forked = fork(engine, original, key="T-1b", paused=True)
    assert (forked.status, forked.key, engine.pending(forked)) == ("paused", "T-1b", [])
    with pytest.raises(IllegalTransition, match="key is taken"):
        fork(engine, original, key="T-1")
    with pytest.raises(InvalidInput, match="go from 1 to"):
        fork(engine, original, 99)


def test_a_fork_of_a_child_does_not_inherit_its_parents_sign_off(engine, cast):
    parent, child = define_signed_off([]), define_refund().workflow
    parent.steps["pay"].__dict__["function"] = lambda state, ctx: spawn(child, SMALL, then="end")
    run = engine.approve(engine.start(parent), cast.reviewer)
    assert [each.title for each in engine.pending(fork(engine, run.children.get()))] == ["Go ahead?"]


@pytest.mark.parametrize("query", [1, 2, 3])
def test_an_original_that_calls_and_ends_while_the_fork_looks_is_not_missed(engine, query):
    refund, looks = define_refund(), []
    original = engine.start(refund.workflow, SMALL, work=False)
    forked = forks.fork(original.id, 1, OPERATOR)

    def let_the_original_run(execute, sql, *rest):
        answer = execute(sql, *rest)
        if "RECURSIVE" in sql and not looks.append(1) and len(looks) == query:
            in_background(lambda: engine.advance(original)).result(30)
        return answer

    with connection.execute_wrapper(let_the_original_run):
        engine.advance(forked)
    assert (engine.fresh(original).status, len(refund.calls)) == ("completed", 1)


def test_the_same_call_is_found_among_any_number_of_others(engine, cast, monkeypatch):
    monkeypatch.setattr(lineage, "_PAGE", 2)
    refund, amounts = define_refund(), [1, 2, 3, 4, 5]
    parent = Workflow("parent", state=Case, start="go")
    parent.step(name="go", to="end")(
        lambda state, ctx: spawn(refund.workflow, [{"amount": n} for n in amounts], then="end")
    )
    parent.step(name="end")(lambda state, ctx: done())
    original = engine.start(parent)
    amounts.reverse()
    child = settle_doubt(engine, fork(engine, original).children.get(ordinal=1), cast.operator, happened=True)
    assert child.read_state().value["receipt"] == "receipt-5"


def define_order(undone):
    reserve = action(name="reserve", undo=action(name="free")(lambda: undone.append(1)))(lambda: None)
    ship = action(name="ship")(lambda: None)
    flow = Workflow("order", state=Case, start="reserve")
    flow.step(name="reserve", to="wait")(lambda state, ctx: perform(reserve.call(), then="wait"))
    flow.step(name="wait", to="ship")(lambda state, ctx: wait_for("address", then="ship"))
    flow.step(name="ship", to="end")(lambda state, ctx: perform(ship.call(), then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    return flow


def test_a_fork_does_not_go_on_unasked_from_calls_that_have_been_undone(engine):
    original = engine.start(define_order([]))
    before = fork(engine, fork(engine, original, "run.listening"))
    engine.work(rollback.request(original.id, OPERATOR))
    after = fork(engine, original, "run.listening")
    assert engine.fresh(before).status == "paused"
    controls.resume(before.id, OPERATOR)
    for run in (before, after):
        signals.send(run.id, "address", None, OPERATOR)
        assert "has been rolled back" in alerts(engine.pending(engine.work(run))[0])[0]


def test_the_rollback_of_a_fork_names_the_calls_that_it_leaves_to_the_original(engine):
    undone = []
    original = engine.start(define_order(undone))
    forks_ = [fork(engine, original, at) for at in ("run.listening", "run.started")]
    notes = [engine.work(rollback.request(each.id, OPERATOR)).ending["note"] for each in forks_]
    assert (notes, undone) == (["Undone: nothing. Still standing: reserve (1).", "Undone: nothing."], [])
