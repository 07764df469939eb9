"""The three kinds of call that are referred to operators, and what reviewers are told beforehand."""

import re
from datetime import timedelta

import pytest

from agentflow import action
from agentflow.engine import controls, signals, transition
from agentflow.engine.calls import effects, late_words
from agentflow.engine.repairs import forks, rollback
from approvals.models import Decision
from tests.browser.trips import define_trips
from tests.support.refunds import define_refund


def choose(operator, obligation, decision, **typed):
    sent = {"decision": decision, "digest": obligation.digest, **typed}
    return operator.post(obligation.get_absolute_url(), sent, follow=True)


def buttons(operator, obligation):
    return re.findall('name="decision" value="(.*?)"', operator.get(obligation.get_absolute_url()).content.decode())


@pytest.fixture
def doubt(engine):
    refund = define_refund(bank=lambda calls: str(1 / (len(calls) - 1)), timeout=timedelta(minutes=5))
    run = engine.start(refund.workflow, {"amount": 1})
    return refund, run, *engine.pending(run)


def test_a_doubt_warns_for_as_long_as_an_attempt_could_arrive(engine, cast, visitor, doubt):
    operator, address = visitor(cast.operator), doubt[2].get_absolute_url()
    assert "An attempt could still arrive until" in operator.read(address)
    assert "failure path, to “not_done”" in operator.read(address)
    effect = doubt[1].effects.get()
    engine.move_clock(seconds=(effect.lands_by - effect.started_at).total_seconds())
    assert "An attempt could still arrive" not in operator.read(address)


@pytest.mark.parametrize(
    ("decision", "step", "calls", "says"),
    [("retry", "refunded", 2, "had it tried again"), ("did_not_happen", "not_done", 1, "gave it up")],
)
def test_a_call_that_did_not_happen_is_tried_again_or_given_up(
    engine, cast, visitor, doubt, decision, step, calls, says
):
    (refund, run, obligation), operator = doubt, visitor(cast.operator)
    mistaken = choose(operator, obligation, decision, result="found-1")
    assert (mistaken.status_code, Decision.objects.count()) == (422, 0)
    assert says in operator.words(choose(operator, obligation, decision))
    assert (engine.work(run).step, len(refund.calls)) == (step, calls)


def test_only_the_choices_that_would_be_taken_are_offered(cast, visitor, doubt):
    (_, run, obligation), operator = doubt, visitor(cast.operator)
    assert buttons(operator, obligation) == ["happened", "retry", "did_not_happen"]
    controls.cancel(run.id, "x")
    assert buttons(operator, obligation) == ["happened", "did_not_happen"]
    assert "cancelling does not settle that" in operator.read(run.get_absolute_url())
    with transition.changing(run.id) as t:
        late_words.keep(t, t.effect(run.effects.get().id), 1, {"result": "late-1"})
    assert buttons(operator, obligation) == ["happened"]
    assert re.search("answered late.*late-1", operator.read(obligation.get_absolute_url()))


def test_a_run_that_is_held_for_a_call_that_happened_after_all_says_so(engine, cast, visitor):
    run, operator = (
        engine.start(define_refund(bank=lambda calls: 1 / 0).workflow, {"amount": 1}),
        visitor(cast.operator),
    )
    choose(operator, *engine.pending(run), "did_not_happen")
    with transition.changing(run.id) as t:
        effect = t.effect(run.effects.get().id)
        effects.conclude(t, effect)
        late_words.keep(t, effect, 1, {"result": "late-1"})
    assert "pay_back did happen, but the run had gone on as if it had not" in operator.read(run.get_absolute_url())


@pytest.mark.parametrize(
    ("decision", "says", "status", "released"),
    [
        ("happened", "undone by hand", "undone", 0),
        ("retry", "had the undo tried again", "undone", 1),
        ("did_not_happen", "leave the call standing", "done", 0),
    ],
)
def test_a_failed_undo_has_its_own_words(engine, cast, visitor, decision, says, status, released):
    trips, operator = define_trips(), visitor(cast.operator)
    run = engine.start(trips.trip)
    undoing = engine.work(rollback.request(run.id, "x"))
    [obligation] = engine.pending(undoing)
    assert re.search(r"trip \(rollback\).*Undo failed", operator.read("/inbox/", kind="undo_failed"))
    assert "No request matches" in operator.read("/inbox/", kind="in_doubt")
    assert "1 failed undo" in (dashboard := operator.read("/dashboard/")) and "call in doubt" not in dashboard
    assert "since an undo failed" in operator.read(undoing.get_absolute_url())
    trips.hotel["closed"] = False
    assert says in operator.words(choose(operator, obligation, decision))
    assert says in operator.read(undoing.get_absolute_url())
    engine.work()
    assert (run.effects.get(action="book_room").status, trips.calls.count("release")) == (status, released)


@pytest.mark.parametrize(
    ("decision", "says", "charges"),
    [("happened", "Counted as made", 1), ("retry", "Done", 2), ("did_not_happen", "Not done", 1)],
)
def test_a_forks_call_has_its_own_words(engine, cast, visitor, decision, says, charges):
    trips, operator = define_trips(), visitor(cast.operator)
    run = engine.start(trips.trip)
    fork = engine.work(forks.fork(run.id, 1, "x"))
    [obligation] = engine.pending(fork)
    assert f"the result that “{run.title}” got" in operator.read(obligation.get_absolute_url())
    assert "1 possible repeat" in operator.read("/dashboard/")
    choose(operator, obligation, decision)
    engine.work()
    assert says in operator.read(obligation.get_absolute_url())
    assert trips.calls.count("charge") == charges
    assert ("Counted as made" in operator.read(fork.get_absolute_url())) == (decision == "happened")


def test_a_warning_of_a_repeat_leads_to_the_other_run_those_who_may_see_it(engine, cast, visitor):
    run = engine.approve(engine.start(define_refund().workflow), cast.reviewer)
    address = engine.pending(engine.work(forks.fork(run.id, 1, "x")))[0].get_absolute_url()
    auditor, reviewer = visitor(cast.auditor), visitor(cast.reviewer)
    [onward] = re.findall(r'href="(/runs/\?q=\w+)"', auditor.get(address).text)
    assert f'href="{run.get_absolute_url()}"' in auditor.get(onward).text
    assert 'href="#alerts"' in reviewer.get(address).text
    assert "already made this very call" in reviewer.read(address) and "/runs/" not in reviewer.get(address).text


@pytest.mark.parametrize("says", ["can be undone", "cannot be undone"])
def test_a_reviewer_sees_whether_a_call_can_be_undone(engine, cast, visitor, says):
    undo = action(name="take_back")(lambda order: None) if says == "can be undone" else None
    [obligation] = engine.pending(engine.start(define_refund(undo=undo).workflow))
    assert re.findall(r"can\w* be undone", visitor(cast.reviewer).read(obligation.get_absolute_url())) == [says]


def test_a_withdrawn_request_says_why(engine, cast, visitor):
    refund, reviewer = define_refund(asking={"withdrawn_by": {"paid": "declined"}}), visitor(cast.reviewer)
    one, other = engine.start(refund.workflow), engine.start(refund.workflow)
    first, second = (engine.pending(run)[0].get_absolute_url() for run in (one, other))
    signals.send(one.id, "paid", None, "sample-agent")
    signals.send(other.id, "unrelated", None, "sample-agent")
    controls.cancel(other.id, "sample-operator")
    assert "Withdrawn. sample-agent sent the signal paid." in reviewer.read(first)
    assert "Withdrawn. The run was cancelled by sample-operator." in reviewer.read(second)
