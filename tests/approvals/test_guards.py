"""Each check of the function that decides, where no other check would make up for it."""

from unittest import mock

import pytest

from approvals import access, deciding, freshness, links, obligations, owners, stages, votes
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from approvals.inbox import claims
from approvals.models import OF_THE_POLICY, Kind, Obligation
from approvals.votes import Vote
from audit import clock, codec
from audit.models import Event
from tests.support import policy
from tests.support.requests import approve, change, fresh, open_one, stage

DOUBT = {"kind": Kind.IN_DOUBT, "timeout": None}
QUESTION = {"kind": Kind.QUESTION, "outsiders": True, "action": None}


def test_a_request_that_was_decided_in_time_does_not_expire(engine, cast):
    decided = approve(open_one(), cast.reviewer)
    engine.move_clock(days=11)
    obligations.expire(decided)
    assert fresh(decided).status == "approved"


def test_a_role_that_is_lost_just_before_the_lock_does_not_decide(cast):
    asked = open_one()
    prepared = deciding.prepare(asked.id, cast.reviewer, Vote("approve", asked.digest))
    change(cast.reviewer, roles=["auditor"])
    with pytest.raises(NotAllowed, match="reviewer role"):
        deciding.cast(prepared)


def test_someone_without_the_role_hears_that_before_anything_that_they_sent_is_read(cast):
    with pytest.raises(NotAllowed, match="reviewer role"):
        approve(open_one(), cast.auditor, arguments={"amount": 1})


@pytest.mark.parametrize("digest", [None, b"of a newer link"])
def test_a_link_that_is_taken_back_just_before_the_lock_does_not_answer(cast, digest):
    asked = open_one(**QUESTION)
    prepared = deciding.prepare(
        asked.id, links.issue(asked.id, cast.reviewer)[0], Vote("answer", asked.digest, answer={})
    )
    Obligation.objects.update(link_digest=digest)
    with pytest.raises(NotVisible):
        deciding.cast(prepared)


def test_a_doubt_is_for_operators_whichever_group_it_names(cast):
    doubt = open_one(**DOUBT)
    assert access.find(cast.reviewer, doubt.id) is None
    with pytest.raises(NotAllowed, match="Only an operator"):
        deciding.decide(doubt.id, cast.auditor, "answer", doubt.digest, answer={"happened": True})


def test_a_change_of_policy_is_not_for_groups():
    assert [access.is_for_groups(Obligation(owner_kind=kind)) for kind in ("", OF_THE_POLICY)] == [True, False]


def test_only_a_member_is_told_to_take_a_claim_over(cast):
    asked = open_one()
    claims.claim(asked, cast.reviewer)
    assert "Take it over" in access.why_not(cast.second_reviewer, fresh(asked))
    assert "Only members of finance" in access.why_not(cast.outsider, fresh(asked))


def test_a_choice_that_was_never_offered_is_a_mistake_even_when_it_is_late(cast):
    decided = approve(open_one(), cast.reviewer)
    with pytest.raises(Malformed, match="approve or reject"):
        deciding.decide(decided.id, cast.second_reviewer, "return", decided.digest, comment="Why?")


def test_someone_who_has_approved_can_still_reject(cast):
    asked = approve(open_one(quorum=2), cast.reviewer)
    assert deciding.decide(asked.id, cast.reviewer, "reject", asked.digest).status == "rejected"


@pytest.mark.parametrize("otherwise", [{"conditions": ["Sign it"]}, {"arguments": {"amount": 5}}])
def test_another_approval_by_the_same_person_is_not_taken_for_a_repeat(cast, otherwise):
    decided = approve(open_one(conditional=True, editable=["amount"]), cast.reviewer)
    with pytest.raises(Outdated):
        approve(decided, cast.reviewer, **otherwise)


def test_a_sign_in_is_judged_and_recorded_only_where_the_request_demands_one(cast):
    decided = approve(open_one(), cast.reviewer, signed_in_at=clock.now())
    assert not freshness.is_lacking(decided, None, clock.now())
    assert "signed_in_at" not in Event.objects.get(kind="decision.approve").read(decided.cipher).data


def test_a_rule_approves_for_the_whole_quorum(database):
    policy.enact(policy.SMALL)
    with mock.patch.object(stages, "first_open", return_value=0):
        assert fresh(policy.request(10)).status == "approved"


@pytest.mark.parametrize(
    ("terms", "choice", "sent", "says"),
    [
        (QUESTION, "answer", {"answer": "yes"}, "must be an object"),
        (DOUBT, "answer", {"answer": True}, "whether it happened"),
        (DOUBT, "answer", {"answer": {"happened": False, "rerty": True}}, "whether it happened"),
        (DOUBT, "answer", {"answer": {"happened": True, "retry": True}}, "whether it happened"),
        ({"conditional": True}, "reject", {"conditions": ["Sign it"]}, "cannot be approved with conditions"),
        ({"conditional": True}, "approve", {"conditions": "Sign"}, "Give a list"),
        ({"conditional": True}, "approve", {"conditions": ["Sign it"] * 21}, "Give a list"),
        ({"editable": ["amount"]}, "reject", {"arguments": {"amount": 5}}, "Only an approval"),
        ({}, "approve", {"arguments": {"amount": 5}}, "cannot be edited"),
        ({"editable": ["amount"]}, "approve", {"arguments": {"to": "someone"}}, "Only amount"),
    ],
)
def test_a_vote_of_the_wrong_form_is_refused_before_an_authors_code_sees_it(database, terms, choice, sent, says):
    asked, owner = open_one(**terms), mock.Mock(spec=[])
    with mock.patch.object(owners, "owner_of", return_value=owner), pytest.raises(Malformed, match=says):
        votes.read(asked, Vote(choice, asked.digest, **sent))


@pytest.mark.parametrize("wrong", ["status", "choice", "people", "action", "version"])
def test_a_call_is_approved_only_if_the_stored_votes_say_all_of_it(cast, wrong):
    asked = open_one(quorum=2, action_version=1)
    decided = [approve(asked, each) for each in (cast.reviewer, cast.second_reviewer)][-1]
    call = {"action": "pay", "version": 1, "arguments": codec.encode({"amount": 100})}
    assert deciding.is_approval_of(decided, **call)
    first, second = decided.current_decisions
    match wrong:
        case "status":
            decided.status = "withdrawn"
        case "choice":
            second.choice = "reject"
        case "people":
            second.on_behalf_of = first.actor
        case _:
            call[wrong] = "other"
    assert not deciding.is_approval_of(decided, **call)


@pytest.mark.parametrize("terms", [DOUBT, {"action": None}, {"owner_kind": OF_THE_POLICY}])
def test_rules_judge_only_the_approval_of_a_call(terms):
    call = {"kind": Kind.APPROVAL, "action": "pay", "owner_kind": ""}
    unusual = call | {name: value or "" for name, value in terms.items() if name in call}
    assert [obligations._is_under_rules(Obligation(**each)) for each in (call, unusual)] == [True, False]


def test_a_rules_stage_shares_people_and_narrows_only_another_rules():
    by_rule, by_action = {"why": "a rule", "rule": "r"}, {"why": "the action"}
    wide = {"reviewers": ["finance", "legal"], "quorum": 1}
    assert len(stages.tightened([stage("finance")], [stage("finance", **by_action), stage("finance", **by_rule)])) == 1
    assert len(stages.tightened([wide | by_rule], [stage("finance", **by_rule)])) == 1
    assert len(stages.tightened([wide | by_rule], [stage("finance", **by_action)])) == 2
    assert len(stages.tightened([wide], [stage("finance", **by_rule)])) == 2
