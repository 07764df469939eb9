import itertools

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from agentflow.accounts import people
from approvals import staffing
from approvals.models import Obligation
from audit import clock
from audit.models import Event
from audit.verification import verify
from tests.support.requests import DAY, announcements, approve, change, delegate, fresh, open_one, reviewer, stage

TWO_STAGES = {"asked_stages": [stage("finance"), stage("legal")]}


@pytest.mark.parametrize(
    ("terms", "is_flagged"),
    [
        ({}, False),
        ({"reviewers": ["finanse"]}, True),
        ({"quorum": 2}, True),
        ({"barred": ["Sample-Both"]}, True),
        (TWO_STAGES, True),
    ],
)
def test_a_request_is_judged_as_it_opens(cast, terms, is_flagged):
    delegate(reviewer("both", "finance", "legal"), reviewer("delegate"))
    cast.admin and people.add("sample-robot", ["agent", "reviewer"], ["finance"])
    with announcements() as heard:
        assert fresh(open_one(**terms)).is_undecidable == is_flagged
    assert heard.count("undecidable") == is_flagged


@pytest.mark.parametrize("quorum", [1, 2])
def test_a_vote_that_spends_the_person_whom_a_later_stage_needs_flags_it(cast, quorum):
    both = cast.reviewer and cast.second_reviewer and reviewer("both", "finance", "legal")
    delegate(both, stand_in := reviewer("delegate"))
    obligation = open_one(asked_stages=[stage("finance", quorum), stage("legal")])
    assert not fresh(obligation).is_undecidable
    with announcements() as heard:
        approve(obligation, stand_in)
    assert (fresh(obligation).is_undecidable, heard.count("undecidable")) == (True, 1)


@pytest.mark.parametrize("loss", [{"groups": []}, {"roles": []}, {"is_active": False}])
def test_the_flag_follows_the_people_of_a_later_stage_and_is_announced_once(engine, cast, loss):
    obligation = cast.reviewer and cast.outsider and open_one(**TWO_STAGES)
    engine.work()
    change(cast.outsider, **loss)
    with announcements() as heard:
        engine.work()
        staffing.judge_again(obligation)
    assert (fresh(obligation).is_undecidable, heard) == (True, ["undecidable"])
    reviewer("new", "legal")
    engine.work()
    assert not fresh(obligation).is_undecidable
    kinds = Event.objects.filter(trail=obligation.id).order_by("seq").values_list("kind", flat=True)
    assert list(kinds) == ["obligation.opened", "obligation.undecidable", "obligation.decidable"] and verify()


def test_the_first_tick_after_a_change_finds_what_it_strands_however_much_else_waits(cast):
    both, watch = reviewer("both", "finance", "legal"), staffing.Watch()
    for _ in range(5):
        open_one()
    stranded = (
        cast.reviewer and cast.outsider and open_one(**TWO_STAGES, barred=[both.username.upper()], timeout=20 * DAY)
    )
    assert watch.misjudged(clock.now(), 2) == []
    change(cast.outsider, groups=[])
    assert watch.misjudged(clock.now(), 2) == [stranded]


def test_a_request_whose_seats_were_never_noted_is_judged_too(engine, cast):
    obligation = cast.reviewer and open_one()
    Obligation.objects.update(seats=[])
    change(cast.reviewer, groups=[])
    for each in staffing.Watch().misjudged(clock.now(), 2):
        staffing.judge_again(each)
    assert (fresh(obligation).seats, fresh(obligation).is_undecidable) == ([["finance"]], True)


def test_a_round_goes_in_batches_and_between_rounds_no_request_is_read(cast):
    opened, watch = cast.reviewer and [open_one() for _ in range(7)], staffing.Watch()
    change(cast.reviewer, groups=[])
    for _ in range(20):
        batch = watch.misjudged(clock.now(), 3)
        assert len(batch) <= 3
        for each in batch:
            staffing.judge_again(each)
    assert staffing.flagged().count() == len(opened)
    with CaptureQueriesContext(connection) as queries:
        watch.misjudged(clock.now(), 3)
    assert [each for each in queries if "approvals_obligation" in each["sql"]] == []


def test_one_that_could_not_be_locked_comes_up_again_and_one_that_was_missed_in_the_next_round(engine):
    watch = staffing.Watch()
    assert watch.misjudged(clock.now(), 10) == []
    missed = open_one()
    staffing.flagged().update(is_undecidable=False)
    assert watch.misjudged(clock.now(), 10) == []
    engine.move_clock(minutes=6)
    assert [watch.misjudged(clock.now(), 10) for _ in range(2)] == [[missed], [missed]]


@given(st.lists(st.sets(st.sampled_from("abcde")), min_size=1, max_size=5))
def test_seats_can_be_filled_exactly_if_some_seating_fills_them(members):
    staff = {str(seat): {(name, "") for name in names} for seat, names in enumerate(members)}
    expected = any(len(set(each)) == len(each) for each in itertools.product(*members))
    assert staffing._can_fill([[group] for group in staff], staff, []) == expected
