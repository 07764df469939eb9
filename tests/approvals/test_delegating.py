import contextlib

import pytest

from approvals import deciding, delegating
from approvals.errors import Malformed, NotAllowed, NotVisible
from approvals.models import Decision
from approvals.votes import Vote
from audit import clock, sentences
from audit.models import Event
from audit.verification import verify
from tests.support.requests import DAY, approve, change, delegate, fresh, open_one, reviewer, stage


def test_a_delegate_decides_between_the_dates_and_the_history_names_both(engine, cast):
    delegating.give(cast.reviewer, cast.outsider, clock.now() + DAY, clock.now() + 2 * DAY)
    for days in (0, 1.5, 1):
        engine.move_clock(days=days)
        with contextlib.nullcontext() if days == 1.5 else pytest.raises(NotVisible):
            approve(open_one(), cast.outsider)
    said = [sentences.say(each) for each in Event.objects.filter(kind__startswith="de").order_by("id")]
    assert said == [
        "sample-reviewer named sample-outsider as their delegate",
        "sample-outsider approved for sample-reviewer",
    ]
    verify()


@pytest.mark.parametrize("order", ["giver one", "one giver", "one two", "one one", "member member", "member giver"])
@pytest.mark.parametrize("terms", [{"quorum": 2}, {"asked_stages": [stage("finance")] * 2}])
def test_nobody_counts_twice(cast, order, terms):
    who = {"giver": cast.reviewer, "one": cast.outsider, "two": reviewer("two"), "member": cast.second_reviewer}
    for name in ("one", "two", "member"):
        delegate(cast.reviewer, who[name])
    obligation = open_one(**terms)
    for name in order.split():
        with contextlib.suppress(NotAllowed):
            approve(obligation, who[name])
    # A delegate who is a member votes for themselves, which leaves the giver's say unspent.
    assert (fresh(obligation).status, Decision.objects.count()) == (
        ("approved", 2) if order == "member giver" else ("pending", 1)
    )


@pytest.mark.parametrize("own", ["sample-reviewer", "sample-outsider"])
def test_a_delegate_decides_neither_their_own_request_nor_the_givers(cast, own):
    delegate(cast.reviewer, cast.outsider)
    with pytest.raises(NotAllowed):
        approve(open_one(barred=[own]), cast.outsider)


def test_a_delegation_is_not_passed_on(cast):
    delegate(cast.reviewer, cast.outsider)
    delegate(cast.outsider, third := reviewer("third"))
    with pytest.raises(NotVisible):
        approve(open_one(), third)


@pytest.mark.parametrize("what", ["ended", "giver left", "giver off", "delegate off", "delegate without role"])
def test_the_right_is_judged_when_the_vote_is_cast(cast, what):
    given, obligation = delegate(cast.reviewer, cast.outsider), open_one()
    prepared = deciding.prepare(obligation.id, cast.outsider, Vote("approve", obligation.digest))
    {
        "ended": lambda: delegating.end(given.id, cast.reviewer),
        "giver left": lambda: change(cast.reviewer, groups=[]),
        "giver off": lambda: change(cast.reviewer, is_active=False),
        "delegate off": lambda: change(cast.outsider, is_active=False),
        "delegate without role": lambda: change(cast.outsider, roles=[]),
    }[what]()
    with pytest.raises((NotAllowed, NotVisible)):
        deciding.cast(prepared)
    assert not Decision.objects.exists()


def test_only_a_reviewer_names_another_and_only_they_end_it(cast):
    for other in (cast.reviewer, cast.admin, cast.agent):
        with pytest.raises(Malformed, match="another person"):
            delegate(cast.reviewer, other)
    with pytest.raises(NotAllowed):
        delegate(cast.admin, cast.reviewer)
    with pytest.raises(NotAllowed):
        delegating.end(delegate(cast.reviewer, cast.outsider).id, cast.second_reviewer)
