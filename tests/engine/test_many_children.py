import threading
from collections import Counter
from datetime import timedelta
from types import SimpleNamespace

import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from pydantic import BaseModel

from agentflow import Failure, File, Workflow, done, fail, sleep, spawn
from agentflow.engine import controls, transition
from agentflow.engine.models import PlannedChild, Run
from agentflow.engine.repairs import retrying
from agentflow.workflow import limits
from audit.verification import verify
from tests.support.waiting import in_background, together

OPERATOR = "sample-operator"


class Item(BaseModel):
    n: int
    hours: int = 0
    file: File | None = None
    square: int = 0


class Batch(BaseModel):
    items: list[dict] = []
    results: list[int | str] = []


def define_batch(broken=(), **options):
    """Each child sleeps for its `hours`, and squares its `n` unless that is among `.broken`."""
    batch = SimpleNamespace(broken=set(broken), squared=[])
    item = Workflow("item", state=Item, start="rest")
    item.step(name="rest", to="square")(lambda state, ctx: sleep(timedelta(hours=state.hours), then="square"))

    @item.step()
    def square(state, ctx):
        if state.n in batch.broken:
            return fail("Broken.")
        state.square = len(state.file.read()) if state.file else state.n**2
        batch.squared.append(state.n)
        return done()

    batch.workflow = Workflow("batch", state=Batch, start="split")
    batch.workflow.step(name="split", to="gather")(
        lambda state, ctx: spawn(item, state.items, then="gather", **options)
    )

    @batch.workflow.step()
    def gather(state, ctx):
        state.results = [each.cause if isinstance(each, Failure) else each.square for each in ctx.result]
        return done(ctx.error or "")

    return batch


def items(count, **fields):
    return {"items": [{"n": n, **fields} for n in range(count)]}


def results(run):
    return run.read_state().value["results"]


def tally(parent):
    counts = Counter(parent.children.values_list("status", flat=True))
    return {**counts, "planned": parent.child_count - counts.total()}


def unfinished(parent):
    return parent.children.exclude(status__in=["completed", "cancelled", "failed"]).count()


@pytest.mark.parametrize("count", [0, 1, 60])
def test_each_input_gets_one_child_and_each_child_one_result(engine, count):
    batch = define_batch(at_once=55)
    run = engine.start(batch.workflow, items(count))
    assert (results(run), sorted(batch.squared)) == ([n**2 for n in range(count)], list(range(count)))
    assert not PlannedChild.objects.exists()
    verify()


def test_children_with_no_title_are_told_apart_by_their_place(engine):
    run = engine.start(define_batch().workflow, items(2))
    assert [each.title for each in run.children.order_by("ordinal")] == ["item 1 of 2", "item 2 of 2"]


def test_results_are_in_the_order_of_the_inputs_and_no_more_than_the_limit_run_at_once(engine):
    batch = define_batch(at_once=3)
    run = engine.start(batch.workflow, {"items": [{"n": n, "hours": 7 - n} for n in range(7)]})
    assert tally(run) == {"waiting": 3, "planned": 4}
    open_at_each_hour = [unfinished(engine.after(run, hours=1)) for _ in range(14)]
    assert (max(open_at_each_hour), results(engine.fresh(run))) == (3, [n**2 for n in range(7)])
    assert batch.squared != sorted(batch.squared)


@pytest.mark.parametrize(
    ("on_failure", "outcomes", "note"),
    [
        ("finish", [0, "child_failed", 4], "1 of 3 children did not complete."),
        ("stop", [0, "child_failed", "not_started"], "1 of 3 children did not complete."),
        ("collect", [0, "child_failed", 4], ""),
    ],
)
def test_the_policy_for_failed_children(engine, on_failure, outcomes, note):
    run = engine.start(define_batch([1], at_once=1, on_failure=on_failure, failed="gather").workflow, items(3))
    assert (results(run), run.ending.get("note", "")[:33], PlannedChild.objects.count()) == (outcomes, note, 0)


@pytest.mark.parametrize("on_failure", ["finish", "stop"])
def test_retrying_the_parent_runs_only_the_children_that_failed_and_keeps_to_the_limit(engine, on_failure):
    batch = define_batch([1, 2, 3, 4], at_once=2, on_failure=on_failure)
    run = engine.start(batch.workflow, items(6))
    assert run.cause == "child_failed"
    retrying.retry(run.id, OPERATOR)
    assert engine.work(run).cause == "child_failed"

    batch.broken.clear()
    retrying.retry(run.id, OPERATOR)
    assert unfinished(engine.advance(run)) <= 2
    assert (results(engine.work(run)), sorted(batch.squared)) == ([0, 1, 4, 9, 16, 25], list(range(6)))
    verify()


def test_a_retry_in_bulk_takes_parents_and_children_alike_and_says_why_it_left_any(engine):
    batch = define_batch([0, 1])
    run, whole = engine.start(batch.workflow, items(2)), engine.start(batch.workflow, items(0))
    batch.broken.clear()
    retried, refused = retrying.retry_each(Run.objects.values_list("id", flat=True), OPERATOR)
    assert (len(retried), refused) == (3, {whole.id: "Only a failed run can be retried, and this one is completed."})
    assert results(engine.work(run)) == [0, 1]


def test_a_parent_never_waits_for_the_lock_of_a_child_that_it_retries(engine):
    batch = define_batch([0])
    run = engine.start(batch.workflow, items(1))
    batch.broken.clear()
    retrying.retry(run.id, OPERATOR)
    locked, release = threading.Event(), threading.Event()

    @transaction.atomic
    def hold_the_child():
        transition.lock(run.children.get().id)
        locked.set()
        release.wait(30)

    holder = in_background(hold_the_child)
    assert locked.wait(30)
    assert (engine.advance(run).status, holder.done()) == ("ready", False)
    release.set()
    holder.result()
    assert results(engine.after(run, seconds=1)) == [0]


def test_cancelling_reaches_every_child_and_starts_no_more(engine, monkeypatch):
    monkeypatch.setattr(controls, "_CANCELLED_AT_A_TIME", 3)
    run = engine.start(define_batch(at_once=5).workflow, items(9, hours=1))
    controls.cancel(run.id, OPERATOR)
    run = engine.work(run)
    assert (tally(run), run.stand, PlannedChild.objects.count()) == ({"cancelled": 5, "planned": 4}, "", 0)


def test_a_paused_parent_starts_no_child_and_catches_up_when_resumed(engine):
    run = engine.start(define_batch(at_once=2).workflow, items(4, hours=1))
    controls.pause(run.id, OPERATOR)
    assert tally(engine.after(run, hours=5)) == {"completed": 2, "planned": 2}
    controls.resume(run.id, OPERATOR)
    assert results(engine.after(engine.work(run), hours=1)) == [0, 1, 4, 9]


def test_children_that_end_while_their_parent_looks_are_never_missed(engine):
    batch = define_batch(at_once=4)
    run = engine.advance(engine.start(batch.workflow, items(24), work=False))
    while ready := list(Run.objects.filter(status="ready")):
        assert all(
            isinstance(each, Run) for each in together(*[lambda each=each: engine.advance(each) for each in ready])
        )
    assert results(engine.fresh(run)) == [n**2 for n in range(24)]


def test_taking_up_one_child_costs_the_same_however_many_there_are(engine):
    batch, costs = define_batch(at_once=1), []
    for count in (3, 2000):
        run = engine.advance(engine.start(batch.workflow, items(count), work=False))
        engine.advance(run.children.get())
        with CaptureQueriesContext(connection) as queries:
            engine.advance(run)
        costs.append(len(queries))
    assert costs[0] == costs[1] > 0


def test_a_planned_child_keeps_its_file(engine):
    given = {"items": [{"n": n, "file": {"name": "a", "text": "x" * n}} for n in (1, 2)]}
    assert results(engine.start(define_batch(at_once=1).workflow, given)) == [1, 2]


def test_one_bad_input_is_named_and_no_child_starts(engine):
    run = engine.start(define_batch().workflow, {"items": [{"n": 1}, {"n": "two"}]})
    assert (run.ending["message"][:11], run.children.count()) == ("Input 2: n:", 0)


def test_an_endless_list_of_inputs_is_refused_by_name(engine):
    flow = Workflow("flow", state=Batch, start="go")
    flow.step(name="go", to="go")(lambda state, ctx: spawn(flow, iter(dict, None), then="go"))
    run = engine.start(flow)
    assert (run.cause, run.ending["message"]) == ("limit", "A run can have up to 100,000 children")


def test_a_workflow_that_spawns_itself_for_ever_is_stopped(engine):
    flow = Workflow("flow", state=Batch, start="go")
    flow.step(name="go", to="go")(lambda state, ctx: spawn(flow, {}, then="go"))
    assert "nested up to 20 deep" in engine.start(flow).ending["message"]
    assert Run.objects.count() == limits.MAX_GENERATIONS + 1
