import threading
from datetime import UTC, datetime, timedelta

import pytest

from agentflow import Budget, DefinitionError, Retry, Workflow, action, ask, done, perform, report_cost, roll_back
from agentflow.engine import controls, signals
from agentflow.engine.costs import budgets
from agentflow.engine.models import Run
from agentflow.engine.repairs import corrections, forks, retrying
from agentflow.engine.reviews import receipts
from agentflow.testing import storage
from approvals import happenings
from approvals.errors import NotAllowed
from approvals.models import Obligation
from tests.support.driving import Crash
from tests.support.paying import Work, costing, define_batch, define_search, raising
from tests.support.waiting import together


def budget(**terms):
    return Budget(**{"reviewers": "finance", "timeout": timedelta(hours=1)} | terms)


def asked():
    return Obligation.objects.get(status="pending")


def set_clock(moment):
    storage.set_clock(f"timestamptz '{moment}'")


@pytest.mark.parametrize(("terms", "more"), [({"usd": 2}, "$2.00"), ({"tokens": 200}, "200 tokens")])
def test_at_the_limit_a_person_is_asked_and_a_yes_grants_what_it_states(engine, cast, terms, more):
    search = define_search(budget=budget(**terms))
    run = engine.start(search.flow, {"calls": 5})
    assert (run.status, run.stand, len(search.made)) == ("waiting", "budget", 2)
    assert (asked().title, asked().reviewers) == (f"Let “searching” spend a further {more}", ["finance"])
    assert (engine.approve(run, cast.reviewer).stand, len(search.made)) == ("budget", 4)
    assert (engine.approve(run, cast.reviewer).status, len(search.made)) == ("completed", 5)


def test_a_grant_counts_from_what_was_spent_when_one_call_went_far_over(engine, cast):
    search = define_search(costing("10"), budget=budget(usd=2))
    engine.approve(engine.start(search.flow, {"calls": 9}), cast.reviewer)
    assert len(search.made) == 3
    assert asked().request["evidence"][0]["values"]["Spent"] == "$12.00 of $12.00"


@pytest.mark.parametrize("answer", ["More was refused", "Nobody granted more in time"])
def test_a_no_or_silence_fails_the_run_and_a_retry_asks_again(engine, cast, answer):
    search = define_search(budget=budget(usd=1))
    run = engine.start(search.flow, {"calls": 2})
    if "refused" in answer:
        engine.decide(asked(), cast.reviewer, "reject", comment="Too dear.")
    run = engine.after(run, hours=2)
    assert (run.status, run.cause, len(search.made)) == ("failed", "budget", 1)
    assert run.ending["message"] == f"The run's budget is used up: $1.00 of $1.00. {answer}."

    retrying.retry(run.id, "sample-operator")
    assert (engine.work(run).stand, len(search.made)) == ("budget", 1)
    assert (engine.approve(run, cast.reviewer).status, len(search.made)) == ("completed", 2)


def test_whoever_started_the_run_cannot_grant_it_more(engine, cast):
    engine.start(define_search(budget=budget(usd=1)).flow, {"calls": 2}, started_by=cast.reviewer.username)
    with pytest.raises(NotAllowed):
        engine.decide(asked(), cast.reviewer)


def test_a_budget_covers_all_descendants_and_they_share_one_request(engine, cast):
    search = define_search()
    inner = define_batch(search.flow, "inner")
    run = engine.start(define_batch(inner, given={"children": 3}, budget=budget(usd=5)), {"children": 3})
    assert (len(search.made), Run.objects.filter(stand="budget").count(), Obligation.objects.count()) == (5, 4, 1)
    engine.decide(asked(), cast.reviewer)
    assert (engine.work(run).status, len(search.made), Obligation.objects.count()) == ("completed", 9, 1)


def test_one_no_stands_for_children_that_had_not_yet_started(engine, cast):
    search = define_search()
    run = engine.start(define_batch(search.flow, budget=budget(usd=2), at_once=2), {"children": 8})
    engine.decide(asked(), cast.reviewer, "reject", comment="No.")
    assert (engine.work(run).cause, len(search.made), Obligation.objects.count()) == ("child_failed", 2, 1)
    assert run.children.filter(cause="budget").count() == 6

    retrying.retry(run.id, "sample-operator")
    engine.work()
    assert (len(search.made), Obligation.objects.count(), asked().status) == (2, 2, "pending")


def test_a_child_with_a_budget_of_its_own_obeys_both(engine, cast):
    search = define_search(budget=budget(usd=2, reviewers="legal"))
    run = engine.start(define_batch(search.flow, budget=budget(usd=3)), {"children": 1, "calls": 4})
    assert (len(search.made), asked().reviewers) == (2, ["legal"])
    engine.decide(asked(), cast.outsider)
    engine.work()
    assert (len(search.made), asked().reviewers) == (3, ["finance"])
    engine.decide(asked(), cast.reviewer)
    assert engine.work(run).status == "completed"


def test_runs_that_reach_a_workflows_budget_together_open_one_request(engine, cast, monkeypatch):
    search = define_search(budget=budget(usd=1, per="month"))
    set_clock("2030-01-15 12:00Z")
    engine.start(search.flow)
    runs = [engine.start(search.flow, work=False) for _ in range(3)]
    is_to_ask, all_there = budgets._is_to_ask, threading.Barrier(3)
    monkeypatch.setattr(budgets, "_is_to_ask", lambda *given: (is_to_ask(*given), all_there.wait(30))[0])
    assert together(*(lambda run=run: engine.advance(run).stand for run in runs)) == ["budget"] * 3
    assert Obligation.objects.get().title == "Let searching, this month, spend a further $1.00"


def test_if_the_run_that_asked_is_cancelled_another_asks(engine):
    search = define_search(budget=budget(usd=1, per="week"))
    set_clock("2030-01-15 12:00Z")
    _, first, second = (engine.start(search.flow) for _ in range(3))
    controls.cancel(first.id, "sample-operator")
    assert (engine.work(second).stand, asked().owner_id, len(search.made)) == ("budget", second.id, 1)


def test_a_new_period_starts_afresh_and_frees_the_runs_that_wait(engine):
    search = define_search(budget=budget(usd=1, per="day"))
    set_clock("2030-01-15 23:50Z")
    run = engine.start(search.flow, {"calls": 2})
    assert asked().deadline == datetime(2030, 1, 16, tzinfo=UTC)
    set_clock("2030-01-16 00:01Z")
    assert engine.work(run).status == "completed"
    assert engine.start(search.flow).stand == "budget"


@pytest.mark.parametrize(
    ("per", "start", "end"),
    [("week", "2029-12-31", "2030-01-07"), ("month", "2030-01-01", "2030-02-01"), ("day", "2030-01-06", "2030-01-07")],
)
def test_periods_are_the_calendars_in_utc(per, start, end):
    found = budgets._period(per, datetime.fromisoformat("2030-01-07T01:00+02:00"))
    assert [each.isoformat() for each in found] == [f"{day}T00:00:00+00:00" for day in (start, end)]


def test_an_unknown_price_does_not_defeat_a_money_budget(engine, cast):
    search = define_search(usd=None, budget=budget(usd=100))
    run = engine.start(search.flow, {"calls": 30})
    assert (len(search.made), asked().has_alert) == (1, True)
    assert asked().title == "Let “searching” spend a further 20 calls of unknown cost"
    assert (engine.approve(run, cast.reviewer).stand, len(search.made)) == ("budget", 21)


def test_an_unknown_price_does_not_matter_to_a_budget_of_tokens(engine):
    assert engine.start(define_search(usd=None, budget=budget(tokens=900)).flow, {"calls": 3}).status == "completed"


def test_a_lost_call_counts_as_much_as_the_dearest(engine):
    search = define_search(costing("2"), raising(Crash()), budget=budget(usd=5))
    run = engine.start(search.flow, {"calls": 9})
    run = engine.after(engine.after(run, minutes=1), minutes=1)
    assert (run.stand, len(search.made)) == ("budget", 3)


def test_calls_that_are_never_answered_do_not_defeat_a_budget(engine):
    search = define_search(*[raising(OSError())] * 9, budget=budget(usd=5), retry=Retry(attempts=9))
    run = engine.start(search.flow)
    for _ in range(4):
        run = engine.after(run, minutes=1)
    assert (run.stand, len(search.made)) == ("budget", 3)


def test_a_write_of_unknown_outcome_is_settled_whatever_the_budget(engine):
    def dear_and_broken():
        report_cost(5)
        raise OSError

    search = define_search(dear_and_broken, budget=budget(usd=1), read_only=False, idempotent=True)
    assert engine.after(engine.start(search.flow), minutes=1).status == "completed"


def test_no_budget_stands_in_the_way_of_an_undo(engine):
    undo = action(name="unbook")(lambda: None)
    book = action(name="book", undo=undo)(lambda: report_cost(5))
    flow = Workflow("booking", state=Work, start="book", budget=budget(usd=1))
    flow.step(name="book", to="regret")(lambda state, ctx: perform(book.call(), then="regret"))
    flow.step(name="regret", to="end")(lambda state, ctx: roll_back(then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    run = engine.start(flow)
    assert (run.status, run.effects.get().status) == ("completed", "undone")


def test_a_paused_run_stays_paused_when_more_is_granted(engine, cast):
    search = define_search(budget=budget(usd=1))
    run = engine.start(search.flow, {"calls": 2})
    controls.pause(run.id, "sample-operator")
    assert (engine.approve(run, cast.reviewer).status, len(search.made)) == ("paused", 1)
    controls.resume(run.id, "sample-operator")
    assert engine.work(run).status == "completed"


def test_a_fork_has_a_budget_of_its_own_and_is_not_asked_for_the_originals_grant(engine, cast):
    run = engine.approve(engine.start(define_search(budget=budget(usd=1)).flow, {"calls": 2}), cast.reviewer)
    assert engine.work(forks.fork(run.id, run.seq, "sample-operator")).status == "completed"


def test_a_fork_of_a_child_stays_under_the_budgets_of_its_ancestors(engine):
    search = define_search()
    run = engine.start(define_batch(search.flow, budget=budget(usd=3)), {"children": 1, "calls": 2})
    fork = engine.work(forks.fork(run.children.get().id, 1, "sample-operator"))
    assert (fork.stand, len(search.made)) == ("budget", 3)


def define_dear_errand(*, sign_off=False):
    """It uses up its budget, and then asks to pay. A sign-off comes before and after instead."""
    search = action(name="search", read_only=True)(lambda: report_cost(1))
    pay = action(name="pay")(lambda: None)
    flow = Workflow("errand", state=Work, start="review" if sign_off else "look", budget=budget(usd=1))
    flow.step(name="look", to="review")(lambda state, ctx: perform(search.call(), then="review"))
    flow.step(name="end")(lambda state, ctx: done())

    @flow.step(to=["look", "end"])
    def review(state, ctx):
        ways = {"approved": "end", "rejected": "end", "timed_out": "end", "returned": "look"}
        call = None if sign_off else pay.call()
        return ask(call, title="Pay", reviewers="finance", timeout=timedelta(1), withdrawn_by={"stop": "end"}, **ways)

    return flow


def test_the_approver_of_a_call_learns_that_a_budget_holds_it_and_that_it_was_refused(engine, cast, monkeypatch):
    run, told = engine.start(define_dear_errand()), []
    approval = asked()
    engine.approve(run, cast.reviewer)
    approval.refresh_from_db()
    assert receipts.milestones(approval)[-1].text == "Waiting for a person to say whether it may spend more"

    monkeypatch.setattr(happenings, "announce", lambda trail, obligation, what: told.append((obligation.id, what)))
    engine.decide(asked(), cast.reviewer, "reject", comment="No.")
    assert (engine.work(run).cause, told.count((approval.id, "call_failed"))) == ("budget", 1)
    assert receipts.milestones(approval)[-1].text == "Held: the run is out of budget, and has failed"


def test_a_signal_withdraws_an_approved_call_that_waits_for_a_budget(engine, cast):
    run = engine.approve(engine.start(define_dear_errand()), cast.reviewer)
    signals.send(run.id, "stop", None, "sample-operator")
    assert (engine.work(run).status, run.effects.get(action="pay").status) == ("completed", "dropped")
    assert not Obligation.objects.filter(status="pending").exists()


def test_a_request_for_more_is_not_taken_for_a_sign_off(engine, cast):
    run = engine.start(define_dear_errand(sign_off=True))
    for _ in range(2):
        returned = asked()
        engine.decide(returned, cast.reviewer, "return", comment="Look again.")
        engine.after(run, minutes=1)
    paused = controls.pause(run.id, "sample-operator")
    assert paused.stand == "budget"
    corrections.correct(run.id, {"calls": 7}, seq=paused.seq, reason="A typo.", actor="sample-admin")
    controls.resume(run.id, "sample-operator")
    engine.approve(run, cast.reviewer)
    assert asked().request["previous"]["obligation"] == returned.id


def test_an_answer_of_no_size_does_not_make_unanswered_calls_free(engine):
    script = [costing("0.05"), *[raising(OSError())] * 9]
    search = define_search(*script, budget=budget(tokens=500), retry=Retry(attempts=9))
    run = engine.start(search.flow, {"calls": 2})
    for _ in range(4):
        run = engine.after(run, minutes=1)
    assert (run.stand, len(search.made)) == ("budget", 4)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({}, "needs usd="),
        ({"usd": 0}, "needs usd="),
        ({"usd": "lots"}, "number of US dollars"),
        ({"tokens": 1.5}, "whole number"),
        ({"usd": 1, "per": "year"}, "per= is one of"),
        ({"usd": 1, "reviewers": []}, "must name a group"),
    ],
)
def test_a_mistake_in_a_budget_shows_at_start_up(terms, message):
    with pytest.raises(DefinitionError, match=message):
        budget(**terms)


@pytest.mark.parametrize("given", [5, [budget(usd=1), budget(tokens=1)]])
def test_a_workflow_takes_only_budgets_and_one_for_each_period(given):
    with pytest.raises(DefinitionError, match="udget"):
        define_search(budget=given)
