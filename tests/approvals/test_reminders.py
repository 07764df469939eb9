import pytest

from approvals import owners, reassigning, reminders
from approvals.errors import NotAllowed, NotVisible
from audit.verification import verify
from tests.support.refunds import define_refund
from tests.support.requests import DAY, announcements, approve, fresh, open_one, reviewer, stage
from tests.support.waiting import in_background, until_blocked


def heard_after(engine, *waits):
    heard = []
    for days in waits:
        engine.move_clock(days=days)
        with announcements() as now:
            engine.work()
            engine.work()
        heard.append(" ".join(now))
    return heard


def test_by_default_there_is_one_reminder_half_way(engine, cast):
    cast.reviewer and open_one()
    assert heard_after(engine, 4, 1, 4, 1) == ["", "reminded", "", "settled"]


def test_reminders_repeat_and_an_outage_is_followed_by_one(engine, cast):
    cast.reviewer and open_one(remind_after=DAY)
    assert heard_after(engine, 1, 0.5, 0.5, 5, 0.5, 9) == ["reminded", "", "reminded", "reminded", "", "settled"]


@pytest.mark.parametrize(("duty", "what"), [(reminders.remind, "reminded"), (reminders.escalate, "escalated")])
def test_of_two_schedulers_that_found_it_due_one_acts(engine, cast, duty, what):
    obligation = cast.reviewer and open_one(remind_after=DAY, escalate_to=["legal"], escalate_after=DAY)
    engine.move_clock(days=1)
    with announcements() as heard:
        with owners.locked(obligation):
            schedulers = [in_background(lambda: duty(obligation)) for _ in range(2)]
            until_blocked(2)
        assert ([each.result(30) for each in schedulers], heard) == ([None, None], [what])


def test_a_request_that_was_decided_meanwhile_is_left_alone(engine, cast):
    obligation = open_one(escalate_to=["legal"])
    engine.move_clock(days=9)
    seq = approve(obligation, cast.reviewer).seq
    reminders.escalate(obligation)
    reminders.remind(obligation)
    assert fresh(obligation).seq == seq


def test_an_escalation_clears_the_claim_and_lets_the_other_group_decide(engine, cast):
    refund = define_refund(asking={"escalate_to": "legal"})
    accounts = cast.reviewer, cast.second_reviewer
    run = engine.start(refund.workflow)
    reassigning.hand(engine.pending(run)[0], *accounts)
    with pytest.raises(NotVisible):
        engine.approve(run, cast.outsider)
    assert heard_after(engine, 1.6) == ["escalated"]
    assert (engine.approve(run, cast.outsider).step, len(refund.calls)) == ("refunded", 1)
    verify()


@pytest.mark.parametrize("approved_first", [True, False])
def test_an_escalation_never_widens_a_required_stage(engine, cast, approved_first):
    obligation = open_one(required_stages=[stage("board", why="It is large.")], escalate_to=["legal"])
    for step in sorted(["approve", "wait"], reverse=not approved_first):
        approve(obligation, cast.reviewer) if step == "approve" else heard_after(engine, 8)
    assert (fresh(obligation).is_escalated, fresh(obligation).reviewers) == (True, ["board"])
    with pytest.raises((NotVisible, NotAllowed)):
        approve(obligation, cast.outsider)
    assert approve(obligation, reviewer("director", "board")).status == "approved"


def test_whoever_came_in_by_escalation_cannot_edit_their_way_into_a_required_stage(engine, cast):
    asking = {"escalate_to": "legal", "editable": ["amount"]}
    refund = define_refund(asking=asking, authority=lambda amount: "finance" if amount > 1000 else None)
    run = engine.after(engine.start(refund.workflow), days=1.6)
    engine.decide(engine.pending(run)[0], cast.outsider, arguments={"amount": "5000"})
    assert (engine.work(run).status, refund.calls) == ("waiting", [])
    assert (engine.approve(run, cast.reviewer).step, refund.calls[0][1]) == ("refunded", 5000)
