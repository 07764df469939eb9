import pytest

from agentflow.accounts import people
from approvals import reassigning
from approvals.errors import Malformed, NotAllowed, Outdated
from audit.verification import verify
from tests.support.policy import enact
from tests.support.refunds import define_refund
from tests.support.requests import announcements, approve, delegate, fresh, open_one, reviewer, stage


def test_a_request_is_handed_only_by_and_to_people_who_could_decide_it(cast):
    obligation, voted = open_one(quorum=3, barred=["sample-asker"]), reviewer("voted", "finance")
    approve(obligation, voted)
    for unable in (cast.outsider, cast.admin, voted, reviewer("asker", "finance")):
        with pytest.raises(Malformed, match="cannot decide"):
            reassigning.hand(obligation, cast.reviewer, unable)
        with pytest.raises(NotAllowed):
            reassigning.hand(obligation, unable, cast.reviewer)
    delegate(cast.reviewer, cast.outsider)
    with announcements() as heard:
        for _ in range(2):
            reassigning.hand(obligation, cast.reviewer, cast.outsider)
    assert (heard.count("addressed"), fresh(obligation).assignee) == (1, "sample-outsider")
    assert approve(obligation, cast.outsider).assignee == ""


def test_a_moved_request_is_the_other_groups_and_no_longer_the_movers(engine, cast):
    refund, admin = define_refund(), people.add("sample-mover", ["admin", "reviewer"], ["legal"])
    delegate(admin, stand_in := reviewer("delegate"))
    run = engine.start(refund.workflow)
    [obligation] = engine.pending(run)
    assert obligation.is_undecidable and cast.outsider
    with announcements() as heard:
        reassigning.move(obligation, admin, "legal", stage=0)
    assert (heard, fresh(obligation).is_undecidable) == (["addressed"], False)
    for refused, why in ((cast.reviewer, "of legal"), (admin, "You moved"), (stand_in, "of legal")):
        with pytest.raises(NotAllowed, match=why):
            engine.approve(run, refused)
    assert (engine.approve(run, cast.outsider).step, len(refund.calls)) == ("refunded", 1)
    assert "obligation.moved" in engine.kinds(run)
    verify()


@pytest.mark.parametrize(
    ("who", "terms", "group", "seen", "refusal"),
    [
        ("reviewer", {}, "legal", 0, NotAllowed),
        ("admin", {"required_stages": [stage("finance", why="It is large.")]}, "legal", 0, NotAllowed),
        ("admin", {"barred": ["sample-admin"]}, "legal", 0, NotAllowed),
        ("admin", {}, "nobody", 0, Malformed),
        ("admin", {}, "role:reviewer", 0, Malformed),
        ("admin", {}, "legal", 1, Outdated),
    ],
)
def test_a_move_that_is_not_allowed_changes_nothing(cast, who, terms, group, seen, refusal):
    obligation = cast.reviewer and cast.outsider and open_one(**terms)
    with pytest.raises(refusal):
        reassigning.move(obligation, getattr(cast, who), group, stage=seen)
    assert (fresh(obligation).reviewers, fresh(obligation).seq) == (["finance"], 1)


def test_a_move_outlasts_an_edit_at_whichever_stage(cast):
    editor, second, first = reviewer("editor", "legal"), cast.outsider, reviewer("first", "managers")
    obligation = open_one(asked_stages=[stage("managers"), stage("finance", 2)], editable=["amount"])
    approve(obligation, first)
    reassigning.move(obligation, cast.admin, "legal", stage=1)
    assert approve(obligation, editor, arguments={"amount": 80}).reviewers == ["managers"]
    assert not fresh(obligation).is_undecidable
    assert approve(obligation, first).reviewers == ["legal"]
    with pytest.raises(NotAllowed, match="of legal"):
        approve(obligation, cast.reviewer)
    assert approve(obligation, second).status == "approved"


def test_an_edit_beyond_the_limit_of_the_group_moved_to_ends_the_move_and_the_editors_say(cast):
    limit = {"name": "legal", "group": "legal", "actions": "pay", "amount": "args.amount", "up_to": 500}
    enact(limits=[limit | {"above": "directors"}])
    obligation = cast.outsider and open_one(editable=["amount"])
    reassigning.move(obligation, cast.admin, "legal", stage=0)
    edited = approve(obligation, cast.outsider, arguments={"amount": 501})
    assert (edited.status, edited.reviewers) == ("pending", ["finance"])
