from datetime import date
from decimal import Decimal

import pytest

from agentflow import File, Stage
from agentflow.testing import Refused
from tests.engine.test_further_choices import ANSWER, Papers, define_loan, define_question
from tests.support.refunds import define_refund

STAGED = {"reviewers": None, "stages": ["legal", Stage("finance", quorum=2)], "editable": ["amount"]}


def test_one_vote_moves_a_stage_on_and_a_plain_approval_goes_through_them_all(agentflow):
    run = agentflow.start(define_refund(asking=STAGED).workflow)
    assert run.requests[0].stages == [(["legal"], 1), (["finance"], 2)]
    run.approve(by="sample-lawyer")
    assert run.requests[0].reviewers == ["finance"]
    run.approve()
    assert run.state.decided_by == ["sample-lawyer", "sample-reviewer-1", "sample-reviewer-2"]


def test_an_edit_runs_after_the_approvals_that_it_needs(agentflow):
    run = agentflow.start(define_refund(asking=STAGED, authority=lambda amount: amount > 500 and "board").workflow)
    with pytest.raises(Refused, match="Only amount can be edited"):
        run.approve(edit={"order": "B-2"})
    run.approve(edit={"amount": Decimal("800.10")})
    assert (run.effects[0].arguments["amount"], len(run.state.decided_by)) == (Decimal("800.10"), 4)


def test_a_request_is_sent_back_and_then_approved_with_conditions(agentflow):
    loan = define_loan(quorum=2)
    run = agentflow.start(loan.workflow)
    run.send_back("Too much.")
    run.approve(conditions=["Proof of income"])
    assert (run.state.conditions, loan.paid) == (["Proof of income"], [])
    run.signal("met")
    assert loan.paid == [90]


@pytest.mark.parametrize("as_model", [True, False])
def test_a_question_is_answered(agentflow, as_model):
    run = agentflow.start(define_question())
    for wrong in (run.approve, lambda: run.settle(happened=True)):
        with pytest.raises(Refused, match="answer it with `answer`"):
            wrong()
    papers = Papers(income=Decimal("10.10"), since=date(2020, 1, 31), payslip=File.from_bytes("a.txt", b"slip"))
    run.answer(papers if as_model else ANSWER)
    assert run.note == "Decimal('10.10') b'slip' ['sample-reviewer-1']"
