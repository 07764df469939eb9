import decimal
from decimal import Decimal

import pytest
from django.db import IntegrityError, OperationalError, connection
from django.test.utils import CaptureQueriesContext

from agentflow import Budget, NotDone, Retry, TryAgain, Workflow, done, report_cost
from agentflow.engine import controls, scheduler
from agentflow.engine.costs import spending
from agentflow.engine.costs.spending import Total
from agentflow.engine.models import Cost, Tally
from agentflow.engine.repairs import retrying
from agentflow.engine.worker import holding
from audit.models import Event
from tests.support.driving import Crash
from tests.support.paying import Work, costing, define_batch, define_search, lines, raising
from tests.support.waiting import in_background


def total(run):
    return spending.total(spending.of_family(run))


def test_a_cost_is_exact_and_the_event_of_its_outcome_vouches_for_it(engine):
    run = engine.start(define_search(usd=0.1).flow, {"calls": 3})
    assert total(run) == Total(Decimal("0.3"), 0, 3, 210, 90)
    for cost in run.costs.all():
        event = Event.objects.get(trail=run.id, seq=cost.seq)
        [line] = event.read(run.cipher).data["costs"]
        assert (event.kind, event.ref) == ("effect.done", cost.effect_id)
        assert line == {name: getattr(cost, name) for name in line}


def test_a_call_with_a_cost_and_no_budget_still_takes_two_statements(engine):
    flow = define_search().flow

    def statements(calls):
        run = engine.start(flow, {"calls": calls}, work=False)
        with CaptureQueriesContext(connection) as captured:
            engine.advance(run)
        return len(captured)

    assert statements(3) - statements(1) == 4


def test_every_attempt_has_its_line_and_what_is_unknown_is_never_0(engine):
    script = [costing("0.20", TryAgain()), raising(TryAgain()), raising(OSError()), raising(Crash()), costing("1")]
    run = engine.start(define_search(*script, retry=Retry(attempts=5)).flow)
    for _ in range(5):
        run = engine.after(run, minutes=1)
    assert run.status == "completed"
    assert lines(run) == [(1, "failed", Decimal("0.2")), (3, "failed", None), (4, "lost", None), (5, "done", 1)]
    assert str(total(run)) == "$1.20 + 2 calls of unknown cost"
    assert str(spending.total(spending.wasted(run.costs.all()))) == "$0.20 + 2 calls of unknown cost"


def test_an_action_that_is_not_metered_has_only_the_lines_that_it_reports(engine):
    run = engine.start(define_search(raising(Crash()), lambda: None, costing("2"), metered=False).flow, {"calls": 2})
    run = engine.after(engine.after(run, minutes=1), minutes=1)
    assert (run.status, lines(run)) == ("completed", [(1, "done", 2)])


@pytest.mark.parametrize("read_only", [True, False])
def test_a_call_that_was_lost_before_a_cancel_is_of_unknown_cost(engine, read_only):
    run = engine.start(define_search(raising(Crash()), read_only=read_only).flow)
    engine.move_clock(minutes=1)
    scheduler.tick()
    controls.cancel(run.id, "sample-operator")
    assert lines(run) == [(1, "lost", None)]


@pytest.mark.parametrize("written_off", [True, False])
def test_a_late_outcomes_cost_is_kept_in_place_of_the_unknown(engine, written_off):
    def overtaken():
        in_background(lambda: engine.move_clock(minutes=1)).result()
        in_background(engine.work if written_off else scheduler.tick).result()
        assert Cost.objects.filter(outcome="lost").count() == written_off
        report_cost("0.40")

    run = engine.start(define_search(overtaken, budget=Budget(usd=9, reviewers="finance")).flow)
    run = engine.after(run, minutes=1)
    assert (run.status, sorted(lines(run))) == ("completed", [(1, "late", Decimal("0.4")), (2, "done", 1)])
    assert Tally.objects.values_list("usd", "unanswered").get() == (Decimal("1.4"), 0)


def test_a_late_cost_is_counted_once_though_the_answer_to_its_commit_was_lost(engine, monkeypatch):
    persist = holding.Hold.persist

    def losing_the_answer(hold, write):
        def once_in_vain():
            monkeypatch.undo()
            write()
            raise OperationalError

        tries = iter([once_in_vain, write])
        return persist(hold, (lambda: next(tries)()) if write.__name__ == "note_late" else write)

    def overtaken():
        in_background(lambda: engine.move_clock(minutes=1)).result()
        in_background(scheduler.tick).result()
        monkeypatch.setattr(holding.Hold, "persist", losing_the_answer)
        report_cost("0.40")

    run = engine.after(engine.start(define_search(overtaken).flow), minutes=1)
    assert sorted(lines(run)) == [(1, "late", Decimal("0.4")), (2, "done", 1)]
    assert engine.kinds(run).count("effect.late") == 1


@pytest.mark.parametrize(("amount", "kept"), [("1.25", "1.25"), ("0E-99999", "0")])
def test_a_cost_is_kept_whatever_the_action_did_to_decimals(engine, amount, kept):
    def coarse():
        decimal.getcontext().prec = 6
        report_cost(amount)

    with decimal.localcontext():
        run = engine.start(define_search(coarse).flow)
    assert (run.status, lines(run)) == ("completed", [(1, "done", Decimal(kept))])


def test_a_parents_cost_is_that_of_all_its_descendants(engine):
    inner = define_batch(define_search(usd="0.25").flow, "inner")
    run = engine.start(define_batch(inner, given={"children": 2, "calls": 2}), {"children": 3})
    assert (total(run).usd, total(run).calls, total(run.children.first()).usd) == (3, 12, 1)


def test_resuming_saves_what_was_done_before_each_interruption(engine):
    script = [costing("1"), raising(Crash()), costing("2"), costing("0.50", NotDone()), costing("4")]
    run = engine.start(define_search(*script).flow, {"calls": 3})
    run = engine.after(engine.after(run, minutes=1), minutes=1)
    retrying.retry(run.id, "sample-operator")
    assert engine.work(run).status == "completed"
    # A restart after the crash would have paid 1 again, and one after the failure 1 + 2.
    assert spending.saved_by_resuming(run.costs.all()) == (Total(Decimal(4), 0, 3), 2)


@pytest.mark.parametrize("amount", [-1, "NaN", float("inf"), "a lot", True, 10**12])
def test_an_amount_that_is_no_cost_is_refused_and_the_cost_stays_unknown(engine, amount):
    run = engine.start(define_search(costing(amount), retry=Retry(attempts=1)).flow)
    assert "A cost must be a number of US dollars" in run.ending["message"]
    assert lines(run) == [(1, "failed", None)]


def test_a_step_cannot_report_a_cost_and_a_direct_call_records_none(engine):
    report_cost(1)
    flow = Workflow("odd", state=Work, start="only")
    flow.step(name="only")(lambda state, ctx: report_cost(1) or done())
    assert "Only an action can report a cost" in engine.start(flow).ending["message"]
    assert not Cost.objects.exists()


def test_the_database_refuses_to_change_a_line(engine):
    run = engine.start(define_search().flow)
    for change in (lambda: run.costs.update(usd=0), lambda: run.costs.all().delete()):
        with pytest.raises(IntegrityError, match="append-only"):
            change()


@pytest.mark.parametrize(
    ("usd", "unknown", "said"),
    [
        ("0", 0, "$0.00"),
        ("0", 1, "1 call of unknown cost"),
        ("1234.5", 3, "$1,234.50 + 3 calls of unknown cost"),
        ("0.001234", 0, "$0.00123"),
        ("0.5", 0, "$0.50"),
        ("0.00000004", 0, "under $0.000001"),
    ],
)
def test_a_sum_in_words(usd, unknown, said):
    assert str(Total(Decimal(usd), unknown)) == said
