"""The lines about agentflow's own parts: switches, limits, queues, schedules and messages."""

from datetime import timedelta

from agentflow import Limit
from agentflow.attention import standing
from agentflow.engine.models import Run, Stop
from agentflow.engine.obstacles import limits, stops
from agentflow.schedules import changing
from approvals.notifications.models import Delivery
from audit.models import Event
from tests.attention.scenes import beat, define_shop, keys, only_line
from tests.schedules.calendar import Calendar, define_report
from tests.support.refunds import define_refund
from tests.support.telling import ask, deliver


def test_a_stop_is_listed_with_the_approved_calls_that_it_holds(engine, cast, visitor):
    refund, operator = cast.reviewer and define_refund(), visitor(cast.operator)
    stop = stops.place("sample-operator", action="pay_back", reason="The bank is <down>")
    engine.approve(engine.start(refund.workflow), cast.reviewer)
    assert keys() == ["stopped:action:pay_back", "not_run:stopped"]
    words = operator.read("/dashboard/")
    assert "Some work is not flowing The stop switch is on for the action pay_back." in words
    assert "The bank is <down>" in words and "Open the stop switch" in words
    everything = stops.place("sample-operator")
    assert "Work is not flowing The stop switch is on for everything." in operator.read("/dashboard/")
    for each in (stop, everything):
        stops.lift(each.id, "sample-operator")
    engine.work()
    assert (keys(), len(refund.calls)) == ([], 1)


def test_a_restore_says_that_it_takes_an_admin(engine, cast, visitor):
    stop = stops.record(Stop(is_for_restore=True), "system")
    assert keys() == ["restored"]
    words = visitor(cast.operator).read("/dashboard/")
    assert "Work is not flowing" in words and "An admin must settle" in words and "Settle the restore" not in words
    assert visitor(cast.admin).get(only_line().links[0].address).status_code == 200
    stops.lift(stop.id, "sample-admin", after_restore=True)
    assert keys() == []


def test_an_approved_call_that_waits_under_a_limit_says_so(engine, cast):
    refund, hourly = cast.reviewer and define_refund(), Limit(rate=1, per=timedelta(hours=1))
    limits.choose("action", "pay_back", hourly, "x")
    for _ in range(2):
        engine.approve(engine.start(refund.workflow), cast.reviewer)
    assert (keys(), len(refund.calls)) == (["not_run:limited"], 1)
    limits.choose("action", "pay_back", None, "x")
    engine.work()
    assert (keys(), len(refund.calls)) == ([], 2)

    engine.decide(engine.pending(engine.start(refund.workflow))[0], cast.reviewer)
    engine.move_clock(minutes=1)
    assert keys() == ["not_run:no_worker"]
    limits.choose("workflow", "refund", hourly, "x")
    assert keys() == ["not_run:limited"]


def test_the_runs_of_an_unserved_queue_are_counted_and_listed(engine):
    for name in ("shop", "shop", "served"):
        engine.start(define_shop(name).workflow, work=False)
    line = only_line(workflows=["served:1"], queues=["served"])
    assert (line.kind, line.count) == ("unserved", 2)
    assert set(standing.runs_of(line.which)) == set(Run.objects.filter(workflow="shop"))


def test_a_schedule_that_skips_a_time_is_listed_until_that_is_dismissed(engine, cast, visitor):
    calendar = define_report() and Calendar()
    schedule = calendar.make(input={"region": "north", "ending": "wait"})
    engine.work(*calendar.reach("2030-01-01 09:00Z"))
    assert keys() == []
    calendar.reach("2030-01-02 09:00Z")
    line = only_line()
    assert line.headline.startswith("The schedule daily") and "It skipped" in line.cause
    assert "It skipped" in visitor(cast.operator).read(line.links[0].address)
    changing.dismiss(schedule.id, None)
    assert keys() == []


def test_a_message_that_can_never_be_delivered_is_dismissed(engine, cast, hook, visitor):
    hook.script = [(410, {})]
    ask(), deliver()
    line, operator = only_line(), visitor(cast.operator)
    assert line.headline == "1 message could not be delivered" and "webhook" in line.cause
    answer = operator.post(line.links[0].address, {"channel": hook.channel.id, "dismiss": ""}, follow=True)
    deliver(), beat()
    assert "1 message will not be sent" in operator.words(answer) and keys() == []
    assert (Delivery.objects.get().state, len(hook.requests)) == ("skipped", 1)
    assert Event.objects.get(kind="channel.dismissed").actor == "sample-operator"
