"""Stages, conditions, sending back, and questions."""

from datetime import date, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pytest
from pydantic import BaseModel

from agentflow import File, Stage, Workflow, action, ask, done, question, release, wait_for
from agentflow.accounts import people
from agentflow.engine import controls, signals
from agentflow.engine.repairs import forks
from approvals import deciding, links
from approvals.errors import Malformed, NotAllowed, NotVisible
from audit.verification import verify
from tests.support.refunds import define_refund

DAY = timedelta(days=1)


class Loan(BaseModel):
    amount: int = 100
    conditions: list[str] = []


class Papers(BaseModel):
    income: Decimal
    since: date
    payslip: File | None = None


def define_loan(**options):
    paid = []
    pay_out = action(name="pay_out")(lambda amount: paid.append(amount))
    flow = Workflow("loan", state=Loan, start="review")

    @flow.step(to=["end", "review", "await_papers"])
    def review(state, ctx):
        state.amount -= 10 * bool(ctx.decision)
        ways = {
            "approved": "end",
            "rejected": "end",
            "timed_out": "end",
            "returned": "review",
            "conditional": "await_papers",
        }
        return ask(pay_out.call(state.amount), title="Pay out", reviewers="finance", timeout=DAY, **ways, **options)

    @flow.step(to=["met", "review", "end"])
    def await_papers(state, ctx):
        state.conditions = ctx.decision.conditions
        return wait_for({"met": "met", "again": "review", "never": "end"})

    flow.step(name="met", to="end")(lambda state, ctx: release(then="end", failed="end"))
    flow.step(name="end")(lambda state, ctx: done(ctx.error.cause if ctx.error else ""))
    return SimpleNamespace(workflow=flow, paid=paid)


def define_question(**options):
    flow = Workflow("papers", state=Loan, start="ask")
    terms = {"title": "Your papers", "reviewers": "finance", "timeout": 10 * DAY, "then": "read", "timed_out": "read"}
    flow.step(name="ask", to="read")(lambda state, ctx: question(Papers, **terms, **options))

    @flow.step()
    def read(state, ctx):
        papers = ctx.result
        return done(f"{papers.income!r} {papers.payslip.read()} {ctx.decision.by}" if papers else ctx.decision.status)

    return flow


ANSWER = {"income": "10.10", "since": "2020-01-31", "payslip": {"name": "a.txt", "text": "slip"}}


def conditionally(engine, loan, account):
    run = engine.start(loan.workflow)
    engine.decide(engine.pending(run)[0], account, conditions=[" Proof of income "])
    return engine.work(run)


def tell(engine, run, name):
    signals.send(run.id, name, None, "sample-operator")
    return engine.work(run)


def test_stages_are_decided_in_order_by_distinct_people(engine, cast):
    refund = define_refund(asking={"reviewers": None, "stages": ["legal", Stage("finance", quorum=2)]})
    both = people.add("sample-both", ["reviewer"], ["legal", "finance"])
    run = engine.start(refund.workflow)
    with pytest.raises(NotVisible):
        engine.approve(run, cast.reviewer)
    for account in (both, both, cast.reviewer):
        assert engine.approve(run, account).status == "waiting"
    with pytest.raises(NotAllowed, match="Only members of finance"):
        engine.approve(run, cast.outsider)
    assert engine.approve(run, cast.second_reviewer).read_state().value["decided_by"] == [
        "sample-both",
        "sample-reviewer",
        "sample-second-reviewer",
    ]
    assert len(refund.calls) == 1
    verify()


def test_a_call_approved_with_conditions_is_held_until_the_workflow_releases_it(engine, cast):
    loan = define_loan()
    run = conditionally(engine, loan, cast.reviewer)
    assert (run.read_state().value["conditions"], loan.paid) == (["Proof of income"], [])
    assert (tell(engine, run, "met").status, loan.paid) == ("completed", [100])
    verify()


def test_the_conditions_of_any_approver_hold_the_call(engine, cast):
    loan = define_loan(quorum=2)
    assert (engine.approve(conditionally(engine, loan, cast.reviewer), cast.second_reviewer).step, loan.paid) == (
        "await_papers",
        [],
    )


def test_a_held_call_lapses_with_its_approval(engine, cast):
    loan = define_loan()
    run = engine.after(conditionally(engine, loan, cast.reviewer), days=2)
    assert (tell(engine, run, "met").ending, loan.paid) == ({"note": "lapsed"}, [])


@pytest.mark.parametrize("how", ["never", "again", "cancel"])
def test_a_held_call_that_is_not_released_never_runs(engine, cast, how):
    loan = define_loan()
    run = conditionally(engine, loan, cast.reviewer)
    run = controls.cancel(run.id, "sample-operator") if how == "cancel" else tell(engine, run, how)
    assert (run.effects.get(ordinal=1).status, run.held, loan.paid) == ("dropped", {}, [])


def test_a_fork_has_no_held_call_to_release(engine, cast):
    loan = define_loan()
    run = conditionally(engine, loan, cast.reviewer)
    forked = tell(engine, forks.fork(run.id, run.seq, "sample-operator"), "met")
    assert ("holds none" in forked.ending["message"], loan.paid) == (True, [])


def test_a_request_that_was_sent_back_returns_with_what_it_was(engine, cast):
    run = engine.start(define_loan().workflow)
    with pytest.raises(Malformed, match="Say what must change"):
        engine.decide(engine.pending(run)[0], cast.reviewer, "return")
    engine.decide(engine.pending(run)[0], cast.reviewer, "return", comment="Too much.")
    asked = engine.pending(engine.work(run))[0].request
    assert (asked["previous"]["comment"], asked["previous"]["arguments"], asked["arguments"]) == (
        "Too much.",
        {"amount": 100},
        {"amount": 90},
    )


@pytest.mark.parametrize(
    "options", [{"choice": "return", "comment": "No."}, {"conditions": ["Soon"]}, {"arguments": {"amount": 1}}]
)
def test_a_choice_that_the_author_did_not_offer_is_refused(engine, cast, options):
    with pytest.raises(Malformed):
        engine.decide(engine.pending(engine.start(define_refund().workflow))[0], cast.reviewer, **options)


def test_an_answer_reaches_its_step_with_its_types_and_its_file_and_so_does_a_fork(engine, cast):
    run = engine.start(define_question(), started_by=cast.reviewer.username)
    [asked] = engine.pending(run)
    with pytest.raises(Malformed) as refusal:
        engine.decide(asked, cast.reviewer, "answer", answer={"income": "lots"})
    assert list(refusal.value.problems) == ["answer.income", "answer.since"]
    for _ in range(2):
        engine.decide(asked, cast.reviewer, "answer", answer=ANSWER)
    run = engine.work(run)
    assert run.ending == {"note": "Decimal('10.10') b'slip' ['sample-reviewer']"}
    assert engine.work(forks.fork(run.id, run.seq, "sample-operator")).ending == run.ending
    verify()


def test_an_unanswered_question_times_out(engine):
    assert engine.after(engine.start(define_question()), days=11).ending == {"note": "expired"}


def test_an_outsider_answers_through_the_newest_link_while_it_lasts(engine, cast):
    run = engine.start(define_question(outsiders=True))
    [asked] = engine.pending(run)
    replaced, expired = (links.issue(asked.id, cast.reviewer, DAY)[0] for _ in range(2))
    for link in (replaced, links.Link("guess"), expired):
        engine.move_clock(days=link is expired)
        with pytest.raises(NotVisible):
            deciding.decide(asked.id, link, "answer", asked.digest, answer=ANSWER)
    deciding.decide(asked.id, links.issue(asked.id, cast.reviewer)[0], "answer", asked.digest, answer=ANSWER)
    assert engine.work(run).ending == {"note": "Decimal('10.10') b'slip' ['outsider:link']"}


def test_a_link_is_good_for_nothing_but_its_one_question(engine, cast):
    [asked] = engine.pending(engine.start(define_question(outsiders=True)))
    [approval] = engine.pending(engine.start(define_refund().workflow))
    link, _ = links.issue(asked.id, cast.reviewer)
    with pytest.raises(NotVisible):
        deciding.decide(approval.id, link, "approve", approval.digest)
    with pytest.raises(Malformed):
        deciding.decide(asked.id, link, "approve", asked.digest)
    for closed in (approval, engine.pending(engine.start(define_question()))[0]):
        with pytest.raises(NotAllowed):
            links.issue(closed.id, cast.reviewer)
