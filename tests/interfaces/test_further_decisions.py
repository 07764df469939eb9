"""Edits, conditions, sending back and answers, through the API."""

import pytest
from django.db import connection

from agentflow.interfaces.rest.schemas import ObligationOut
from approvals.models import Decision
from tests.engine.test_further_choices import ANSWER, define_loan, define_question
from tests.support.refunds import define_refund
from tests.support.requests import delegate


def decide(caller, obligation, decision="approve", key=None, **fields):
    body = {"decision": decision, "digest": obligation.digest, **fields}
    answer = caller.post(f"/obligations/{obligation.id}/decisions", body, key=key)
    if answer.status_code == 200:
        assert ObligationOut.model_validate(answer.body).model_dump().keys() == answer.body.keys()
    return answer


@pytest.mark.parametrize("key", [None, "edit-1"])
def test_an_edit_runs_once_however_often_it_is_sent_and_is_checked_outside_any_transaction(api, engine, key):
    in_transaction = []
    authority = lambda amount: in_transaction.append(connection.in_atomic_block)  # noqa: E731
    refund = define_refund(asking={"editable": ["amount"]}, authority=authority)
    [asked], reviewer = engine.pending(engine.start(refund.workflow)), api("reviewer")
    shown = reviewer.get(f"/obligations/{asked.id}").body
    assert (shown["editable"], shown["offered"], shown["edit"]) == (["amount"], ["approve", "reject"], None)
    assert "amount" in shown["schema"]["properties"]
    for wrong in ({"order": "B-2"}, {"amount": "lots"}):
        assert decide(reviewer, asked, key=key, arguments=wrong).fields == [f"arguments.{next(iter(wrong))}"]

    first, again = (decide(reviewer, asked, key=key, arguments={"order": "A-1", "amount": "80.10"}) for _ in range(2))

    assert (first.body["status"], first.body["revision"], again.body) == ("approved", 2, first.body)
    assert first.body["edit"] == {"by": "sample-reviewer", "before": shown["arguments"], "original": shown["arguments"]}
    engine.work()
    assert ([str(amount) for _, amount, _ in refund.calls], set(in_transaction)) == (["80.10"], {False})


def test_conditions_hold_the_call(api, engine):
    loan = define_loan()
    run = engine.start(loan.workflow)
    [asked] = engine.pending(run)
    for wrong in ("Soon", [" "], [1], {"a": "b"}):
        assert decide(api("reviewer"), asked, conditions=wrong).fields[0].startswith("conditions")
    shown = decide(api("reviewer"), asked, conditions=["Proof of income"]).body
    assert (shown["conditional"], shown["decisions"][0]["conditions"]) == (True, ["Proof of income"])
    assert (engine.work(run).step, loan.paid) == ("await_papers", [])


def test_a_request_is_sent_back_with_a_reason_and_comes_again(api, engine):
    run, reviewer = engine.start(define_loan().workflow), api("reviewer")
    [asked] = engine.pending(run)
    assert decide(reviewer, asked, "return").fields == ["comment"]
    assert decide(reviewer, asked, "return", comment="Too much.").body["status"] == "returned"
    engine.work()
    [again] = reviewer.get("/obligations", status="pending").body["items"]
    assert (again["previous"], again["offered"]) == (str(asked.id), ["approve", "reject", "return"])


def test_a_question_is_answered_by_its_schema(api, engine):
    run, reviewer = engine.start(define_question()), api("reviewer")
    [asked] = engine.pending(run)
    shown = reviewer.get(f"/obligations/{asked.id}").body
    assert (shown["kind"], shown["offered"], shown["schema"]["required"]) == (
        "question",
        ["answer"],
        ["income", "since"],
    )
    assert decide(reviewer, asked).fields == ["decision"]
    assert decide(reviewer, asked, "answer", answer={"income": "lots"}).fields == ["answer.income", "answer.since"]
    assert [decide(reviewer, asked, "answer", "a", answer=ANSWER).body["status"] for _ in range(2)] == ["answered"] * 2
    assert engine.work(run).ending == {"note": "Decimal('10.10') b'slip' ['sample-reviewer']"}
    assert Decision.objects.count() == 1


def test_an_obligation_shows_its_stages_and_for_whom_each_decision_was_made(api, engine, cast):
    delegate(cast.outsider, cast.reviewer)
    refund = define_refund(asking={"reviewers": "legal"}, authority=lambda: "board")
    shown = decide(api("reviewer"), engine.pending(engine.start(refund.workflow))[0]).body
    assert [(each["reviewers"], bool(each["why"])) for each in shown["stages"]] == [
        (["legal"], False),
        (["board"], True),
    ]
    assert (shown["stage"], shown["reviewers"], shown["is_undecidable"]) == (1, ["board"], True)
    [made] = shown["decisions"]
    assert (made["actor"], made["on_behalf_of"], made["rule"], made["stage"]) == (
        "sample-reviewer",
        "sample-outsider",
        None,
        0,
    )
