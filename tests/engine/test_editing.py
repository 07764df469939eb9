"""A reviewer changes the call, and what was approved is still exactly what runs."""

from decimal import Decimal

import pytest

from agentflow import DefinitionError, Stage
from agentflow.accounts import people
from approvals.errors import Malformed, NotAllowed, Outdated
from approvals.models import Obligation
from audit.verification import verify
from tests.support.refunds import define_refund
from tests.support.waiting import together


def editable(asking=None, **options):
    return define_refund(asking={"editable": ["amount"], **(asking or {})}, **options)


def edit(engine, run, account, **arguments):
    return engine.decide(engine.pending(run)[0], account, arguments={"order": "A-1", **arguments})


def paid(refund):
    return [str(amount) for _, amount, _ in refund.calls]


def test_the_edited_call_is_what_runs_and_the_next_step_sees_both(engine, cast):
    refund, seen = editable(), []
    finish = refund.workflow.steps["refunded"].function
    refund.workflow.steps["refunded"].__dict__["function"] = lambda state, ctx: (
        seen.append(ctx.decision) or finish(state, ctx)
    )
    run = engine.start(refund.workflow)
    assert edit(engine, run, cast.reviewer, amount="80.00").revision == 2
    engine.work()
    assert (paid(refund), seen[0].arguments["amount"], seen[0].edited_from["amount"]) == (["80.00"], 80, Decimal(120))
    verify()


@pytest.mark.parametrize(
    ("arguments", "field"),
    [({"order": "B-2"}, "arguments.order"), ({"amount": "lots"}, "arguments.amount"), ({"tip": 1}, "arguments.tip")],
)
def test_an_edit_of_what_is_fixed_or_to_what_does_not_fit_changes_nothing(engine, cast, arguments, field):
    run = engine.start(editable().workflow)
    with pytest.raises(Malformed) as refusal:
        edit(engine, run, cast.reviewer, **arguments)
    assert (list(refusal.value.problems), engine.fresh(run).seq) == ([field], run.seq)


def test_arguments_sent_back_as_they_were_are_no_edit(engine, cast):
    assert edit(engine, engine.start(editable().workflow), cast.reviewer, amount="120.00").revision == 1


def test_an_edit_voids_earlier_votes_and_counts_as_the_editors(engine, cast):
    refund = editable({"quorum": 2})
    run = engine.start(refund.workflow)
    [seen] = engine.pending(run)
    engine.decide(seen, cast.reviewer)
    assert edit(engine, run, cast.second_reviewer, amount=80).is_pending
    with pytest.raises(Outdated, match="sample-second-reviewer has edited"):
        engine.decide(seen, cast.reviewing_operator)
    assert engine.decide(engine.pending(run)[0], cast.second_reviewer).is_pending
    engine.approve(run, cast.reviewer)
    assert paid(refund) == ["80"]


def test_the_same_edit_sent_twice_changes_nothing(engine, cast):
    [seen] = engine.pending(engine.start(editable({"quorum": 2}).workflow))
    assert [engine.decide(seen, cast.reviewer, arguments={"amount": 80}).revision for _ in range(2)] == [2, 2]
    with pytest.raises(Outdated):
        engine.decide(seen, cast.reviewer, arguments={"amount": 70})


def test_of_two_edits_at_once_one_runs_and_the_other_is_refused(engine, cast):
    refund, reviewers = editable(), {"1": cast.reviewer, "2": cast.second_reviewer}
    [seen] = engine.pending(engine.start(refund.workflow))
    outcomes = together(*[lambda n=n: engine.decide(seen, reviewers[n], arguments={"amount": n}) for n in reviewers])
    engine.work()
    assert paid(refund) == [
        n for n, outcome in zip(reviewers, outcomes, strict=True) if isinstance(outcome, Obligation)
    ]
    assert len(refund.calls) == 1


def test_an_edit_by_a_later_stage_goes_back_to_the_earlier_one(engine, cast):
    refund = editable({"reviewers": None, "stages": ["legal", "finance"]})
    run = engine.approve(engine.start(refund.workflow), cast.outsider)
    assert edit(engine, run, cast.reviewer, amount=80).reviewers == ["legal"]
    engine.approve(run, cast.outsider)
    assert paid(refund) == ["80"]


def test_an_edit_that_needs_a_higher_authority_gets_it_and_one_that_no_longer_does_is_spared_it(engine, cast):
    refund = editable(authority=lambda amount: Stage("board") if amount > 1000 else None)
    director = people.add("sample-director", ["reviewer"], ["board"])
    run = engine.start(refund.workflow)
    assert (edit(engine, run, cast.reviewer, amount=5000).reviewers, engine.work(run).status) == (["board"], "waiting")
    with pytest.raises(NotAllowed):
        engine.approve(run, cast.second_reviewer)
    assert edit(engine, run, director, amount=900).reviewers == ["finance"]
    engine.approve(run, cast.reviewer)
    assert paid(refund) == ["900"]


def test_the_business_key_and_the_precondition_are_those_of_the_edited_call(engine, cast):
    refund = editable(once=lambda amount: amount, precondition=lambda amount: amount < 200)
    errors = []
    for amount in (80, 80, 120, 300):
        run = engine.start(refund.workflow)
        edit(engine, run, cast.reviewer, amount=amount)
        errors.append(engine.work(run).read_state().value["error"])
    assert errors == [None, "duplicate", None, "precondition"]


def test_editable_must_name_arguments_of_the_call(engine):
    run = engine.start(editable({"editable": ["amuont"]}).workflow)
    assert "editable= names 'amuont'" in run.ending["message"]
    with pytest.raises(DefinitionError, match="authority="):
        editable(authority=lambda nothing: None)
