import threading
from datetime import date, datetime
from decimal import Decimal
from unittest import mock

import pytest
from pydantic import create_model, field_validator

from agentflow.accounts import people
from agentflow.engine import controls, presence, starting
from agentflow.engine.models import Run
from agentflow.engine.repairs import retrying
from agentflow.engine.versions import deploys
from agentflow.schedules import changing, firing, upkeep
from agentflow.schedules.changing import Refused, Terms
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import Schedule
from agentflow.workflow.definition import workflows
from agentflow.workflow.errors import InvalidInput
from approvals.errors import NotAllowed
from audit.models import Event
from tests.schedules.calendar import IBAN, Report, define_report
from tests.support.refunds import define_refund
from tests.support.waiting import in_background, together, until, until_blocked


@pytest.fixture(autouse=True)
def report():
    return define_report()


def test_a_run_starts_at_its_moment_and_its_step_learns_which(engine, calendar):
    calendar.make("30 8 * * *", "Asia/Tokyo", labels={"team": "sales"})
    assert calendar.reach("2030-01-01 23:29:59Z") == []
    [run] = calendar.reach("2030-01-01 23:30:00Z")
    assert calendar.reach("2030-01-01 23:30:01Z") == []
    assert (run.key, run.started_by) == ("schedule:daily:2030-01-01T23:30:00Z", "schedule:daily")
    assert run.labels == {"team": "sales", "schedule": "daily", "scheduled_for": "2030-01-02T08:30:00+09:00"}
    run = engine.work(run)
    assert (run.status, run.read_state().value["day"], calendar.troubles()) == ("completed", date(2030, 1, 2), {})


def test_a_scheduler_needs_no_workflow_and_starts_runs_from_its_own_thread(engine, calendar, report):
    calendar.make()
    workflows.entries.clear()
    calendar.set("2030-01-01 09:00Z")
    with upkeep.running():
        run = until(Run.objects.first, "the run")
    define_report()
    assert engine.work(run).status == "completed"


def test_defaults_that_a_function_makes_are_made_for_each_run(engine, calendar):
    schedule = calendar.make(input={"region": "north", "batch": {"size": 3}})
    changing.change(schedule, Terms("0 9 * * *", "UTC"), None)
    states = [engine.work(*calendar.reach(f"2030-01-0{day} 09:00Z")).read_state().value for day in (1, 2)]
    assert len({each["reference"] for each in states}) == len({each["batch"]["id"] for each in states}) == 2
    assert [each["batch"]["size"] for each in states] == [3, 3]


def test_a_scheduler_that_comes_while_another_is_starting_the_run_leaves_it(calendar):
    calendar.make(overlaps=True)
    calendar.set("2030-01-01 09:00Z")
    inside, go_on, create = threading.Event(), threading.Event(), starting.create

    def slowly(*arguments):
        inside.set()
        assert go_on.wait(30)
        return create(*arguments)

    with mock.patch.object(starting, "create", side_effect=slowly) as creating:
        first = in_background(firing.start_what_is_due)
        assert inside.wait(30)
        try:
            in_background(firing.start_what_is_due).result(10)
        finally:
            go_on.set()
        first.result(30)
    assert (creating.call_count, Run.objects.count(), calendar.troubles()) == (1, 1, {})


def test_a_scheduler_that_saw_it_due_before_another_started_it_starts_nothing(engine, calendar):
    schedule = calendar.make(overlaps=True)
    calendar.set("2030-01-01 09:00Z")
    looked, take_turn = threading.Barrier(4), firing._take_turn
    one_by_one = threading.Lock()

    def after_all_have_looked(schedule_id):
        looked.wait(30)
        with one_by_one:
            take_turn(schedule_id)

    with mock.patch.object(firing, "_take_turn", after_all_have_looked):
        assert together(*[firing.start_what_is_due] * 4) == [None] * 4
    assert (Run.objects.count(), engine.kinds(schedule)) == (1, ["schedule.made", "schedule.started"])


def test_a_scheduler_that_dies_while_starting_leaves_the_time_to_the_next(calendar):
    calendar.make()
    with mock.patch.object(Schedule, "go_on_from", side_effect=RuntimeError):
        assert calendar.reach("2030-01-01 09:00Z") == []
    assert len(calendar.reach("2030-01-01 09:00:01Z")) == 1


def test_a_pause_that_meets_a_start_waits_for_it_and_then_holds(calendar):
    schedule, create, pausing = calendar.make(overlaps=True), starting.create, []

    def meanwhile(*arguments):
        pausing.append(in_background(lambda: changing.pause(schedule.id, None)))
        until_blocked()
        return create(*arguments)

    with mock.patch.object(starting, "create", meanwhile):
        assert len(calendar.reach("2030-01-01 09:00Z")) == 1
    pausing[0].result(30)
    assert calendar.reach("2030-01-03 09:00Z") == []
    changing.resume(schedule.id, None)
    assert (calendar.reach("2030-01-03 09:01Z"), len(calendar.reach("2030-01-04 09:00Z"))) == ([], 1)


def test_a_clock_that_is_set_back_brings_no_time_again(calendar):
    schedule = calendar.make(overlaps=True)
    calendar.reach("2030-01-01 09:00Z")
    calendar.set("2030-01-01 08:00Z")
    changing.pause(schedule.id, None)
    assert changing.resume(schedule.id, None).next_at.day == 2


def test_a_schedule_that_is_made_again_gives_a_moment_the_same_key(calendar):
    first = calendar.make("0 10 * * *", "Europe/Berlin")
    changing.remove(first.id, None)
    calendar.make("0 9 * * *", "UTC")
    [run] = calendar.reach("2030-01-01 09:03Z")
    assert run.key == firing.key_of(first, first.next_at)


def test_after_an_outage_only_the_latest_time_is_started_and_the_rest_is_told(engine, calendar):
    schedule = calendar.make()
    calendar.set("2030-01-04 15:00Z")
    assert "late" in calendar.troubles()
    [run] = calendar.reach("2030-01-04 15:00Z")
    assert run.labels["scheduled_for"] == "2030-01-04T09:00:00+00:00"
    assert "missed 3 times, from Tue 1 Jan 2030, 09:00 UTC" in calendar.troubles()["skipped"]
    engine.work()
    missed = datetime.fromisoformat("2030-01-02 09:00Z")
    assert engine.work(firing.run_now(schedule.id, None, moment=missed)).key.endswith("01-02T09:00:00Z")
    assert calendar.troubles() == {}
    with pytest.raises(Refused, match="already has the key"):
        firing.run_now(schedule.id, None, moment=missed)


def test_a_year_of_missed_minutes_is_not_walked_through(calendar):
    calendar.make("* * * * *")
    [run] = calendar.reach("2031-01-01 12:34:56Z")
    assert run.key.endswith("2031-01-01T12:34:00Z") and "1,000 or more" in calendar.troubles()["skipped"]


@pytest.mark.parametrize(("back_at", "started"), [("09:05:00", 1), ("09:05:01", 0)])
def test_one_that_does_not_catch_up_starts_only_on_time(calendar, back_at, started):
    schedule = calendar.make(catches_up=False)
    assert len(calendar.reach(f"2030-01-01 {back_at}Z")) == started
    assert ("skipped" in calendar.troubles()) == (not started)
    changing.dismiss(schedule.id, None)
    assert calendar.troubles() == {}


def test_a_time_is_skipped_while_an_earlier_run_is_under_way(engine, calendar):
    schedule = calendar.make(input={"region": "north", "ending": "wait"})
    first = engine.work(*calendar.reach("2030-01-01 09:00Z"))
    assert calendar.reach("2030-01-02 09:00Z") == []
    assert f"Run {str(first.id)[:8]} had not finished" in calendar.troubles()["skipped"]
    with pytest.raises(Refused, match="may not overlap"):
        firing.run_now(schedule.id, None)
    controls.cancel(first.id, "owner")
    assert (len(calendar.reach("2030-01-03 09:00Z")), calendar.troubles()) == (1, {})
    changing.change(schedule, Terms("0 9 * * *", "UTC", overlaps=True), None)
    assert len(calendar.reach("2030-01-04 09:00Z")) == 1


def test_a_failed_run_is_trouble_and_holds_up_no_other(engine, calendar):
    calendar.make(input={"region": "north", "ending": "fail"})
    first = engine.work(*calendar.reach("2030-01-01 09:00Z"))
    assert "failed at write" in calendar.troubles()["failed"]
    engine.work(*calendar.reach("2030-01-02 09:00Z"))
    retrying.retry(first.id, "owner")
    assert calendar.reach("2030-01-03 09:00Z") == []


def test_a_stranger_who_took_the_key_is_told_of_and_a_run_by_hand_is_not(engine, calendar, report):
    schedule = calendar.make()
    engine.start(report, {"region": "x"}, key="schedule:daily:2030-01-01T09:00:00Z", started_by="sample-agent")
    assert calendar.reach("2030-01-01 09:00Z") == [] and "sample-agent started" in calendar.troubles()["skipped"]
    calendar.set("2030-01-02 09:00Z")
    firing.run_now(schedule.id, None)
    assert (calendar.reach("2030-01-02 09:00:01Z"), calendar.troubles()) == ([], {})


def test_nobody_who_made_changed_resumed_or_ran_it_can_approve(engine, calendar, cast):
    refund = define_refund()
    maker, changer, resumer, runner = (people.add(f"sample-{n}", ["operator", "reviewer"], ["finance"]) for n in "abcd")
    schedule = calendar.make(workflow="refund", by=maker)
    changing.change(schedule, Terms("0 10 * * *", "UTC", overlaps=True), changer)
    changing.pause(schedule.id, runner)
    changing.resume(schedule.id, resumer)
    by_hand = engine.work(firing.run_now(schedule.id, runner))
    timed = engine.work(*calendar.reach("2030-01-01 10:00Z"))
    assert (timed.requested_by, by_hand.requested_by) == ("sample-c", "sample-d")
    for run, account in [(by_hand, runner), *((r, a) for r in (by_hand, timed) for a in (maker, changer, resumer))]:
        with pytest.raises(NotAllowed, match="your own request"):
            engine.approve(run, account)
    assert (engine.approve(timed, runner).status, len(refund.calls)) == ("completed", 1)


@pytest.mark.parametrize("loss", [{"roles": ["reviewer"]}, {"roles": ["agent"]}, {"is_active": False}])
def test_it_stops_when_its_requester_loses_the_right_until_another_resumes_it(calendar, cast, loss):
    schedule = calendar.make(by=cast.operator)
    people.change(cast.operator, **loss)
    assert list(calendar.troubles()) == ["no_right"]
    assert calendar.reach("2030-01-01 09:00Z") == []
    people.change(cast.operator, roles=["operator"], is_active=True)
    assert (calendar.reach("2030-01-02 09:00Z"), list(calendar.troubles())) == ([], ["stopped"])
    changing.resume(schedule.id, cast.reviewing_operator)
    [run] = calendar.reach("2030-01-03 09:00Z")
    assert (run.requested_by, calendar.troubles()) == ("sample-reviewing-operator", {})


def deploy(*definitions):
    workflows.entries.clear()
    loaded = [define() for define in definitions]
    presence.Process.objects.all().delete()
    presence.Presence(presence.WORKER).beat(**deploys.loaded())
    return loaded


def test_a_new_version_migrates_its_runs_and_saving_migrates_its_input(engine, calendar):
    deploy(lambda: define_report(create_model("Cents", __base__=Report, limit=(int, ...))))
    schedule = calendar.make(input={"region": "north", "limit": 1050})
    calendar.set("2030-01-01 09:00Z")
    [second] = deploy(lambda: define_report(create_model("Euros", __base__=Report, limit=(Decimal, ...)), version=2))
    second.migrate_from(1, state=lambda state: state | {"limit": Decimal(state["limit"]) / 100})
    run = engine.work(*calendar.reach("2030-01-01 09:00Z"))
    assert (run.status, run.version, run.read_state().value["limit"]) == ("completed", 2, Decimal("10.5"))
    assert list(calendar.troubles()) == ["other_version"]
    saved = changing.change(schedule, Terms("0 9 * * *", "UTC"), None)
    assert (saved.version, Input.of(saved).values) == (2, {"region": "north", "limit": Decimal("10.5")})
    assert calendar.troubles() == {}


@pytest.mark.parametrize(
    ("now_loaded", "status", "kind"),
    [(lambda: define_report(version=2), "failed", "other_version"), (define_refund, "ready", "no_workflow")],
)
def test_one_run_waits_for_code_that_is_gone_and_no_more_pile_up(engine, calendar, now_loaded, status, kind):
    calendar.make()
    calendar.set("2030-01-01 09:00Z")
    deploy(now_loaded)
    assert list(calendar.troubles()) == [kind]
    assert engine.work(*calendar.reach("2030-01-01 09:00Z")).status == status
    assert calendar.reach("2030-01-02 09:00Z") == []


def test_an_input_that_no_longer_fits_is_not_quoted_to_another_operator(calendar, cast):
    class Strict(Report):
        @field_validator("region")
        @classmethod
        def known(cls, region):
            raise ValueError(f"{region} is closed")

    schedule = calendar.make(by=cast.operator)
    deploy(lambda: define_report(Strict))
    with pytest.raises(InvalidInput, match="north is closed"):
        changing.change(schedule, Terms("@daily", "UTC"), cast.operator)
    with pytest.raises(InvalidInput, match=r"^input: What sample-operator gave does not fit version 1"):
        changing.change(schedule, Terms("@daily", "UTC"), cast.reviewing_operator)


def test_of_two_changes_to_what_both_saw_the_second_is_refused(calendar, cast):
    schedule = calendar.make()
    changing.change(schedule, Terms("@daily", "UTC"), cast.operator)
    with pytest.raises(Refused, match="sample-operator has changed"):
        changing.change(schedule, Terms("@weekly", "UTC"), None)


def test_a_change_keeps_a_time_that_is_just_due(calendar):
    schedule = calendar.make()
    calendar.set("2030-01-01 09:00:00.5Z")
    changing.change(schedule, Terms("0 9 * * *", "UTC", overlaps=True), None)
    assert len(calendar.reach("2030-01-01 09:00:01Z")) == 1


def test_the_input_is_in_one_box_stays_sensitive_in_runs_and_goes_with_the_schedule(calendar):
    schedule = calendar.make(input={"region": "north", "account": IBAN})
    [run] = calendar.reach("2030-01-01 09:00Z")
    assert IBAN not in run.mask.text(IBAN)
    assert "north" not in str([*Schedule.objects.values()]) and b"north" not in bytes(schedule.input_box)
    assert "north" not in str([each.read(schedule.cipher) for each in Event.objects.filter(trail=schedule.id)])
    assert changing.remove(schedule.id, None).input_box is None
    assert calendar.reach("2030-01-02 09:00Z") == []


def test_a_damaged_input_holds_up_no_other_schedule_and_can_be_given_again(calendar):
    damaged, whole = calendar.make(name="a"), calendar.make(name="b")
    Schedule.objects.filter(id=damaged.id).update(input_box=whole.input_box)
    assert [run.started_by for run in calendar.reach("2030-01-01 09:00Z")] == ["schedule:b"]
    assert "does not open" in calendar.troubles()["skipped"]
    changing.change(calendar.fresh(damaged), Terms("0 9 * * *", "UTC", input={"region": "south"}), None)
    assert [run.started_by for run in calendar.reach("2030-01-02 09:00Z")] == ["schedule:a"]


@pytest.mark.parametrize(
    ("terms", "why"),
    [
        ({"input": {}}, "input.region: Field required"),
        ({"input": {"region": "x", "regoin": "x"}}, "input.regoin: The workflow's state has no such field"),
        ({"input": {"region": "x", "account": "••••••"}}, "Type the real value"),
        ({"labels": {"schedule": "x"}}, "sets the label schedule itself"),
        ({"input": {"region": "x", "account": IBAN}, "labels": {"to": IBAN}}, "quotes the sensitive account"),
        ({"name": "a/b"}, "A name has up to 60"),
        ({"name": " Taken "}, "already a schedule named taken"),
        ({"workflow": "nothing"}, "There is no workflow 'nothing'"),
    ],
)
def test_what_could_not_run_is_refused_when_it_is_made(calendar, terms, why):
    calendar.make(name="taken")
    with pytest.raises(InvalidInput, match=why):
        calendar.make(**terms)
    assert Schedule.objects.count() == 1


def test_verification_passes_and_then_finds_a_row_that_was_changed(agentflow, calendar, cast):
    schedule = calendar.make(by=cast.operator)
    changing.remove(calendar.make(name="gone").id, None)
    calendar.reach("2030-01-01 09:00Z")
    assert agentflow("audit", "verify").status == 0
    Schedule.objects.filter(id=schedule.id).update(barred=[])
    ended = agentflow("audit", "verify")
    assert ended.status == 1 and "not what the stored schedule says" in ended.out + ended.err
