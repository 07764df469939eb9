import uuid

import pytest
from django.db import IntegrityError, transaction

from agentflow.accounts import people
from approvals import owners
from approvals.deciding import decide
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from approvals.models import Decision, Obligation
from audit.verification import verify
from tests.support.refunds import define_refund
from tests.support.requests import open_one
from tests.support.waiting import in_background, until_blocked


def approve(obligation, account, **options):
    return decide(obligation.id, account, "approve", obligation.digest, **options)


def test_an_obligation_stands_alone_with_a_trail_of_its_own(cast):
    assert approve(open_one(), cast.reviewer).status == "approved"
    assert (verify().trails, verify().events) == (1, 3)


def test_two_identical_requests_have_different_digests_and_neither_answers_the_other(cast):
    first, second = open_one(), open_one()
    with pytest.raises(Outdated, match="not the one that you saw"):
        decide(second.id, cast.reviewer, "approve", first.digest)
    assert not Decision.objects.exists()


def test_the_same_decision_again_changes_nothing_and_another_is_refused(cast):
    obligation = open_one()
    first, again = approve(obligation, cast.reviewer), approve(obligation, cast.reviewer)
    assert (again.status, again.seq, Decision.objects.count()) == ("approved", first.seq, 1)
    with pytest.raises(Outdated, match="already approved"):
        decide(obligation.id, cast.reviewer, "reject", obligation.digest)


def test_a_quorum_counts_distinct_people(cast):
    obligation = open_one(quorum=2)
    assert [approve(obligation, cast.reviewer).status for _ in range(2)] == ["pending", "pending"]
    assert approve(obligation, cast.second_reviewer).status == "approved"


def test_one_rejection_settles_a_quorum(cast):
    obligation = open_one(quorum=2)
    approve(obligation, cast.reviewer)
    assert decide(obligation.id, cast.second_reviewer, "reject", obligation.digest).status == "rejected"


@pytest.mark.parametrize("slower_choice", ["approve", "reject"])
def test_of_two_reviewers_at_the_same_moment_one_decides_and_the_slower_is_told(engine, cast, slower_choice):
    refund, reviewers = define_refund(), [cast.reviewer, cast.second_reviewer]
    run = engine.start(refund.workflow)
    [obligation] = engine.pending(run)

    # Both have passed every check that needs no lock before either gets it.
    with owners.locked(obligation):
        faster = in_background(lambda: engine.decide(obligation, reviewers[0]))
        until_blocked(1)
        slower = in_background(lambda: engine.decide(obligation, reviewers[1], slower_choice))
        until_blocked(2)

    assert faster.result(30).status == "approved"
    assert "sample-reviewer has already approved" in str(slower.exception(30))
    assert (engine.work(run).step, len(refund.calls), Decision.objects.count()) == ("refunded", 1, 1)


@pytest.mark.parametrize(
    ("who", "refusal"),
    [
        ("outsider", NotVisible),
        ("operator", NotVisible),
        ("agent", NotVisible),
        ("auditor", NotAllowed),
        ("admin", NotAllowed),
    ],
)
def test_only_a_reviewer_of_the_group_decides(cast, who, refusal):
    with pytest.raises(refusal):
        approve(open_one(), getattr(cast, who))
    assert Obligation.objects.get().is_pending


def test_an_agent_never_decides_even_as_a_reviewer_of_the_group(database):
    agent = people.add("sample-bot", ["agent", "reviewer", "auditor"], ["finance"])
    with pytest.raises(NotAllowed, match="never decides"):
        approve(open_one(), agent)


@pytest.mark.parametrize(
    "involved",
    [
        {"started_by": "sample-person"},
        {"requested_by": " Sample-Person "},
        {"requested_by": "person@sample.example"},
        {"started_by": "sample-bot", "behind": ["sample-person"]},
    ],
)
def test_nobody_decides_their_own_request(engine, involved):
    person = people.add("sample-person", ["reviewer"], ["finance"], email="Person@sample.example")
    run = engine.start(define_refund().workflow, **involved)
    with pytest.raises(NotAllowed, match="your own request"):
        engine.approve(run, person)


@pytest.mark.parametrize("change", ["left the group", "deactivated"])
def test_who_may_decide_is_judged_at_the_click(cast, change):
    obligation, reviewer = open_one(), cast.reviewer
    assert reviewer.has_perm("approvals.review")
    if change == "deactivated":
        type(reviewer).objects.update(is_active=False)
    else:
        reviewer.groups.remove(reviewer.groups.get(name="finance"))
    with pytest.raises(NotVisible):
        approve(obligation, reviewer)


@pytest.mark.parametrize("choice", ["Approve ", "yes", True, None, {}, "answer", "return"])
def test_only_an_offered_choice_is_a_decision(cast, choice):
    obligation = open_one()
    with pytest.raises(Malformed, match="approve or reject"):
        decide(obligation.id, cast.reviewer, choice, obligation.digest)


def test_other_arguments_are_refused_rather_than_ignored(cast):
    obligation = open_one()
    with pytest.raises(Malformed, match="cannot be edited"):
        approve(obligation, cast.reviewer, arguments={"amount": 80})
    assert approve(obligation, cast.reviewer, arguments={"amount": 100}).status == "approved"


def test_an_unknown_obligation_is_not_found(cast):
    with pytest.raises(NotVisible):
        decide(uuid.uuid4(), cast.reviewer, "approve", "")


@pytest.mark.parametrize(
    "change",
    [
        lambda: Obligation.objects.update(status="approved"),
        lambda: Obligation.objects.update(digest="other"),
        lambda: Decision.objects.update(choice="approve"),
        lambda: Decision.objects.all().delete(),
    ],
)
def test_the_database_refuses_to_change_what_was_decided(cast, change):
    obligation = open_one()
    decide(obligation.id, cast.reviewer, "reject", obligation.digest)
    with pytest.raises(IntegrityError), transaction.atomic():
        change()
