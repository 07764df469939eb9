import threading
from datetime import timedelta
from uuid import uuid4

import pytest

from agentflow import DefinitionError, Limit, Workflow, done, sleep
from agentflow.engine import controls, presence, scheduler
from agentflow.engine.obstacles import limits
from agentflow.engine.versions import deploys
from agentflow.engine.worker import claiming, queues
from agentflow.engine.worker.backlog import Backlog
from agentflow.engine.worker.claiming import Offer
from audit import journals
from tests.support.refunds import SMALL, Refund, define_refund, frozen_in_its_call
from tests.support.waiting import in_background, together, until

OPERATOR = "sample-operator"
MINUTE = timedelta(minutes=1)


@pytest.mark.parametrize("wrong", [{"concurrency": 0}, {"rate": 1.5}, {"rate": True}, {"rate": 1, "per": 60}])
def test_a_limit_that_makes_no_sense_is_a_mistake_in_the_definition(wrong):
    with pytest.raises(DefinitionError, match="A limit's"):
        Limit(**wrong)


def test_a_limit_reads_as_words():
    assert str(Limit(concurrency=2, rate=1000, per=5 * MINUTE)) == "2 at once, 1,000 per 5 minutes"


def test_no_more_attempts_start_in_any_stretch_than_the_rate_allows(engine):
    refund = define_refund(limit=Limit(rate=2, per=MINUTE))
    engine.start(refund.workflow, {"amount": 1})
    engine.move_clock(seconds=40)
    for amount in range(2, 6):
        engine.start(refund.workflow, {"amount": amount})
    made = [len(refund.calls)]
    for _ in range(3):
        engine.after(None, seconds=31)
        made.append(len(refund.calls))
    assert (made, [amount for _, amount, _ in refund.calls]) == ([2, 3, 4, 5], [1, 2, 3, 4, 5])


def test_a_run_that_a_person_has_approved_goes_to_the_head_of_the_line(engine, cast):
    refund = define_refund(limit=Limit(rate=1, per=MINUTE))
    asked = engine.start(refund.workflow)
    batch = [engine.start(refund.workflow, SMALL) for _ in range(4)]
    assert engine.approve(asked, cast.reviewer).stand == "limit"
    assert engine.after(asked, seconds=61).step == "refunded"
    assert [engine.fresh(run).stand for run in batch] == ["", "limit", "limit", "limit"]


def test_a_call_waits_for_a_place_and_gets_it_as_the_other_ends(engine):
    with frozen_in_its_call(engine, limit=Limit(concurrency=1)) as refund:
        second, third, fourth = (engine.start(refund.workflow, SMALL) for _ in range(3))
        assert (engine.work(second).stand, len(refund.calls)) == ("limit", 1)
        controls.cancel(third.id, OPERATOR)
    # No scheduler has ticked, and a newcomer does not take the place.
    assert engine.fresh(second).status == "ready"
    assert engine.advance(engine.start(refund.workflow, SMALL, work=False)).stand == "limit"
    assert (engine.work(fourth).step, len(refund.calls)) == ("refunded", 4)


def test_workers_that_race_for_the_last_places_do_not_exceed_them(engine):
    released = threading.Event()
    refund = define_refund(bank=lambda calls: released.wait(30) and "paid", limit=Limit(concurrency=2))
    runs = [engine.start(refund.workflow, SMALL, work=False) for _ in range(6)]
    racing = in_background(lambda: together(*[lambda run=run: engine.advance(run) for run in runs]))
    try:
        until(lambda: len(refund.calls) + sum(engine.fresh(run).stand == "limit" for run in runs) == 6)
        assert len(refund.calls) == 2
    finally:
        released.set()
        racing.result(30)
    assert ({engine.work(run).step for run in runs}, len(refund.calls)) == ({"refunded"}, 6)


def test_a_dead_workers_place_comes_free(engine):
    with frozen_in_its_call(engine, limit=Limit(concurrency=1)) as refund:
        assert engine.after(engine.start(refund.workflow, SMALL), minutes=1).step == "refunded"


def test_an_operators_limit_replaces_the_codes_until_it_is_cleared(engine, cast, visitor):
    refund, operator, page = define_refund(), visitor(cast.operator), "/dashboard/limits/"
    assert "No limits" in operator.read(page)
    assert operator.post(page, {"on": "action:pay_back", "rate": "0", "per": 60}).status_code == 422
    operator.post(page, {"on": "action:pay_back", "rate": "1", "per": 3600})
    runs = [engine.start(refund.workflow, SMALL) for _ in range(3)]
    assert "pay_back : 1 per hour 0 under way · 2 waiting · set by sample-operator" in operator.read(page)
    operator.post(page, {"clear": "action:pay_back"})
    assert [engine.work(run).step for run in runs] == ["refunded"] * 3
    assert engine.kinds(journals.INSTALLATION) == ["limit.chosen", "limit.cleared"]


def test_an_operator_can_lift_the_codes_limit(engine):
    refund = define_refund(limit=Limit(rate=1, per=MINUTE))
    limits.choose("action", "pay_back", Limit(), OPERATOR)
    assert [engine.start(refund.workflow, SMALL).step for _ in range(2)] == ["refunded"] * 2


def define_napping(limit, work=lambda: None):
    flow = Workflow("napping", state=Refund, start="nap", limit=limit)
    flow.step(name="nap", to="end")(lambda state, ctx: work() or sleep(timedelta(seconds=1), then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    return flow


def test_a_workflows_rate_counts_runs_that_begin_and_not_those_that_go_on(engine):
    flow = define_napping(Limit(rate=2, per=MINUTE))
    runs = [engine.start(flow) for _ in range(3)]
    assert [engine.after(run, seconds=2).status for run in runs] == ["completed", "completed", "ready"]
    assert claiming.overlooked(deploys.claimable(), 5, after=timedelta()) == []
    assert engine.after(runs[2], seconds=61).status == "waiting"


def test_workers_hold_no_more_of_a_workflows_runs_than_its_concurrency(engine):
    released, entered = threading.Event(), []
    flow = define_napping(Limit(concurrency=2), lambda: entered.append(1) or not released.wait(30))
    runs = [engine.start(flow, work=False) for _ in range(5)]
    workers = [in_background(lambda run=run: engine.advance(run)) for run in runs]
    try:
        until(lambda: len(entered) + sum(each.done() for each in workers) == 5)
        assert len(entered) == 2
    finally:
        released.set()
        [each.result(30) for each in workers]
    assert len(claiming.next_of("napping", deploys.claimable())) == 1
    assert {engine.work(run).status for run in runs} <= {"waiting", "completed"}


def test_the_last_place_of_a_workflow_is_kept_for_a_run_that_was_just_approved(engine, cast):
    refund = define_refund()
    asked = engine.start(refund.workflow)
    limits.choose("workflow", "refund", Limit(concurrency=1), OPERATOR)
    batch = engine.start(refund.workflow, SMALL, work=False)
    engine.decide(engine.pending(asked)[0], cast.reviewer)
    assert [engine.advance(run).status for run in (batch, asked, batch)] == ["ready", "completed", "completed"]


def test_a_worker_looks_first_for_what_was_decided_and_then_at_each_workflow_in_turn(engine, cast):
    refund, napping = define_refund().workflow, define_napping(None)
    asked = engine.start(refund)
    batch = [engine.start(refund, SMALL, work=False) for _ in range(3)]
    other = engine.start(napping, work=False)
    engine.decide(engine.pending(asked)[0], cast.reviewer)
    found = claiming.overlooked(deploys.claimable(), 3, after=timedelta())
    assert [each.run_id for each in found] == [asked.id, other.id, batch[0].id]


def test_urgency_ends_when_the_run_next_waits(engine, cast):
    flow = define_refund(asking={"approved": "declined"}, bank=lambda calls: 1 / 0)
    run = engine.approve(engine.start(flow.workflow), cast.reviewer)
    assert (run.stand, run.is_urgent) == ("doubt", False)


def test_a_backlog_gives_each_run_once_the_urgent_first_and_each_workflow_a_turn():
    backlog, batch = Backlog(), [Offer(uuid4(), "batch") for _ in range(4)]
    other, decided = Offer(uuid4(), "other"), batch[3]._replace(is_urgent=True)
    for offer in (*batch, *batch, other, decided, batch[3]):
        backlog.add(offer)
    assert (len(backlog), backlog.take(only_urgent=True), backlog.take(only_urgent=True)) == (5, decided, None)
    assert list(iter(backlog.take, None)) == [batch[0], other, batch[1], batch[2]]


def test_a_worker_takes_only_the_workflows_of_its_queues(engine, monkeypatch):
    refund, napping, rung = define_refund().workflow, define_napping(None), []
    monkeypatch.setenv("AGENTFLOW_QUEUES", " napping, ")
    presence.Presence(presence.WORKER).beat(**deploys.loaded())
    left, taken = engine.start(refund, SMALL), engine.start(napping)
    assert (left.status, taken.status) == ("ready", "waiting")
    assert presence.newest_versions(presence.live(presence.WORKER)).keys() == {"napping", "napping/rollback"}
    monkeypatch.setattr(scheduler.doorbell, "ring", lambda run_id, *_: rung.append(run_id) or True)
    engine.after(None, seconds=3)
    assert left.id not in rung
    monkeypatch.setenv("AGENTFLOW_QUEUES", "nappign")
    with pytest.raises(DefinitionError, match="AGENTFLOW_QUEUES names 'nappign'"):
        queues.served()


def test_a_run_joins_a_line_without_its_lock_and_is_rung_for_first_when_its_turn_comes(engine, monkeypatch):
    refund, rung = define_refund(limit=Limit(rate=1, per=timedelta(minutes=1))), []
    second = [engine.start(refund.workflow, SMALL) for _ in range(2)][1]
    with monkeypatch.context() as patched:
        patched.setattr(limits, "lock", None)
        assert engine.start(refund.workflow, SMALL).stand == "limit"
    monkeypatch.setattr(scheduler.doorbell, "ring", lambda *told: rung.append(told) or True)
    engine.move_clock(minutes=2)
    scheduler.tick()
    assert rung[0] == (second.id, "refund", True)
