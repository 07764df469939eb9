"""Each line appears for its cause, says what mends it, and goes once that is done."""

from datetime import timedelta

import pytest

from agentflow import Retry, TryAgain
from agentflow.accounts import people
from agentflow.attention import lines
from agentflow.attention.models import ApprovedCall
from agentflow.engine import controls, presence, signals
from agentflow.engine.models import Process
from audit.models import Event, Sealer
from audit.seals import sealing
from tests.attention.scenes import beat, define_shop, keys, only_line
from tests.engine.test_further_choices import define_loan
from tests.support.refunds import SMALL, answering, define_refund, settle_doubt
from tests.support.telling import ask


def test_a_healthy_installation_says_so_and_has_no_line(engine, cast, visitor):
    operator, refund = visitor(cast.operator), cast.reviewer and define_refund()
    engine.approve(engine.start(refund.workflow), cast.reviewer)
    engine.start(refund.workflow)
    assert keys(busy=3) == [] and not ApprovedCall.objects.exists()
    words = operator.read("/dashboard/")
    assert "Work is flowing 1 worker, 3 of 8 threads busy" in words and "Nothing needs attention" in words
    engine.start(refund.workflow, work=False)
    beat(busy=8)
    assert "at full load 1 worker, 8 of 8 threads busy. 1 run is ready" in operator.read("/dashboard/")


def test_silent_processes_stop_the_flow_and_stay_listed(engine, cast, visitor):
    operator = visitor(cast.operator)
    assert "No worker has been heard from" in operator.read("/dashboard/workers/")
    assert "Redis" in only_line(hearing=False).remedy and "Not receiving" in operator.read("/dashboard/workers/")
    beat(busy=2, queues=["shop"], workflows=["shop:1", "shop/rollback:1"])
    Process.objects.update(release="r41")
    words = operator.read("/dashboard/workers/")
    assert (
        "Release r41 Load 2 of 8 threads busy Queues shop Workflows shop v1 Schedulers" in words
        and "Silent" not in words
    )

    engine.move_clock(seconds=30)
    assert [(line.key, bool(line.since)) for line in lines.current()] == [("no_worker", True), ("no_scheduler", True)]
    assert "Work is not flowing No worker is taking messages. No scheduler" in operator.read("/dashboard/")
    assert operator.read("/dashboard/workers/").count("Silent Last heartbeat") == 2
    presence.Presence(presence.WORKER).beat(hearing=True)
    assert "different versions" not in operator.read("/dashboard/workers/")
    assert [line.key for line in lines.current()] == ["no_scheduler"]
    Process.objects.update(seen_at=Process.objects.latest("seen_at").seen_at)
    assert "different versions or releases" in operator.read("/dashboard/workers/")


def test_a_doubt_leads_straight_to_its_request_and_several_to_the_inbox(engine, cast, visitor):
    refund, operator = define_refund(bank=answering(TimeoutError())), visitor(cast.operator)
    runs = [engine.start(refund.workflow, SMALL) for _ in range(2)]
    line = only_line()
    assert line.headline == "2 calls in doubt"
    assert len(operator.get(line.links[0].address).context["page"].object_list) == 2
    settle_doubt(engine, runs[0], cast.operator, happened=True, result="ok")
    assert only_line().links[0].address == engine.pending(runs[1])[0].get_absolute_url()
    settle_doubt(engine, runs[1], cast.operator, happened=True, result="ok")
    assert keys() == []


def test_an_approved_call_says_why_it_waits_and_when_its_approval_lapses(engine, cast, visitor):
    refund = cast.reviewer and define_refund(asking={"valid_for": timedelta(hours=3)})
    run = engine.start(refund.workflow)
    approval = engine.decide(engine.pending(run)[0], cast.reviewer)
    assert keys() == [], "A worker is about to take it."
    assert keys(worker=False) == ["no_worker", "not_run:no_worker"]
    engine.move_clock(seconds=11)
    assert keys() == ["not_run:no_worker"]

    controls.pause(run.id, "x")
    line = only_line()
    assert (line.key, line.lapses_at) == ("not_run:paused", approval.settled_at + timedelta(hours=3))
    words = visitor(cast.operator).read(line.links[-1].address)
    assert "1 call is approved but not yet run" in words and "Refund of A-1 pay_back The approval lapses in" in words
    engine.move_clock(hours=3)
    assert "so its call will not be made" in visitor(cast.operator).read("/dashboard/")
    engine.work(controls.resume(run.id, "x"))
    assert (keys(), refund.calls) == ([], [])


def test_the_earliest_lapse_is_given_whichever_was_approved_first(engine, cast):
    loan = cast.reviewer and define_loan(valid_for=timedelta(minutes=20))
    runs = [engine.start(each.workflow) for each in (define_refund(), loan)]
    approvals = [engine.decide(engine.pending(controls.pause(run.id, "x"))[0], cast.reviewer) for run in runs]
    line = only_line()
    assert (line.count, line.lapses_at) == (2, approvals[1].settled_at + timedelta(minutes=20))


@pytest.mark.parametrize("signal", ["met", "never"])
def test_a_call_that_is_held_for_conditions_is_listed_until_it_runs_or_is_dropped(engine, cast, signal):
    loan = cast.reviewer and define_loan()
    run = engine.start(loan.workflow)
    engine.decide(engine.pending(run)[0], cast.reviewer, conditions=["A payslip"])
    engine.work()
    assert keys() == ["not_run:held"]
    signals.send(run.id, signal, None, "x")
    engine.work()
    assert (keys(), len(loan.paid)) == ([], int(signal == "met"))


def test_an_approved_call_that_waits_for_its_next_attempt_is_listed(engine, cast):
    slowly = Retry(first_delay=timedelta(minutes=1))
    refund = cast.reviewer and define_refund(bank=answering(TryAgain("Busy"), "paid"), retry=slowly)
    run = engine.approve(engine.start(refund.workflow), cast.reviewer)
    assert keys() == ["not_run:retrying"]
    assert (engine.after(run, minutes=2).status, keys()) == ("completed", [])


def test_runs_are_listed_unless_a_live_worker_has_their_version_or_a_later_one(engine, cast, visitor):
    run = engine.start(define_shop(version=2).workflow, work=False)
    assert keys(workflows=["shop:2"]) == keys(workflows=["shop:10"]) == []
    assert keys(workflows=["shop:1"]) == keys(workflows=["other:2"]) == ["no_code:shop:2"]
    assert keys(worker=False) == ["no_worker"]
    line = only_line(workflows=["other:2"], queues=["other"])
    assert line.key == "unserved:shop:2" and "AGENTFLOW_QUEUES" in line.remedy
    operator = visitor(cast.operator)
    assert "Some work is not flowing" in operator.read("/dashboard/")
    assert run.get_absolute_url() in operator.get(line.links[-1].address).text
    controls.cancel(run.id, "x")
    assert "This has cleared" in operator.read(line.links[-1].address)


def test_a_waiting_run_without_code_is_listed_before_it_is_stuck(engine, cast, visitor):
    engine.start((cast.reviewer and define_refund()).workflow)
    assert "None needs a worker just now" in only_line(workflows=[]).cause
    assert "Work is flowing" in visitor(cast.operator).read("/dashboard/")


def test_only_an_admin_is_offered_the_groups_for_a_request_that_nobody_can_decide(engine, cast, visitor):
    ask(title="Pay INV-7")
    line, operator = only_line(), visitor(cast.operator)
    assert "finance" in line.cause and line.remedy.startswith("An admin must")
    assert "Open the groups" not in operator.read("/dashboard/")
    assert "Open the groups" in visitor(people.add("sample-both", ["operator", "admin"])).read("/dashboard/")
    listing = operator.get(line.links[-1].address)
    assert "Pay INV-7 With finance" in operator.words(listing) and "row-link" not in listing.text
    cast.reviewer and engine.work()
    assert keys() == []


def test_marking_overdue_requests_as_seen_covers_only_those_that_were_shown(engine, cast, visitor):
    operator = cast.reviewer and visitor(cast.operator)
    for days in (1, 1, 2):
        ask(timeout=timedelta(days=days))
    engine.move_clock(days=1)
    assert only_line().count == 2, "Overdue before any scheduler has expired them."
    engine.work()
    shown = only_line()
    engine.move_clock(days=1)
    engine.work()

    def mark(through):
        return operator.post("/dashboard/attention/overdue/seen", {"through": through}, follow=True)

    assert "Marked 2 requests as seen" in operator.words(mark(shown.latest.isoformat()))
    assert "Marked 0 requests" in operator.words(mark(shown.latest.isoformat())) and only_line().count == 1
    assert [mark(each).status_code for each in ("", "soon", "2030-01-01", "0001-01-01T00:00+05:00")] == [400] * 4
    mark("9999-12-31T23:59:59-05:00")
    assert keys() == []
    ask(timeout=timedelta(days=1))
    engine.move_clock(days=2)
    assert keys() == ["overdue"], "Nothing is marked in advance."
    assert [each.actor for each in Event.objects.filter(kind="overdue.seen")] == ["sample-operator"] * 2
    assert "sample-operator took note of 2 overdue requests" in visitor(cast.admin).read("/history/")


def test_a_seal_is_late_after_a_minute_or_as_soon_as_the_scheduler_reports_trouble(engine, cast):
    beat()
    engine.start(define_refund().workflow, SMALL)
    assert "late_seal" not in keys(scheduler=False)
    engine.move_clock(seconds=61)
    assert keys(scheduler=False) == ["no_scheduler", "late_seal"]
    sealing.seal()
    assert keys(scheduler=False) == ["no_scheduler"]
    Sealer.objects.update(trouble="The witness in /w cannot be used.")
    line = only_line()
    assert line.takes_admin and line.detail == "The witness in /w cannot be used."
    Sealer.objects.update(trouble="", webhook_trouble="It answered 500.")
    assert keys() == ["late_seal:webhook"]


@pytest.mark.parametrize(
    ("address", "status"),
    [("nothing/", 404), ("no_worker/", 404), ("failed/?which=%00", 404), ("no_code/?which=a:b", 200)],
)
def test_an_address_that_names_no_line_is_answered_plainly(cast, visitor, address, status):
    assert visitor(cast.operator).get(f"/dashboard/attention/{address}").status_code == status
