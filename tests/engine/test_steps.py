import asyncio
import enum
import threading
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from django.db import connection, transaction
from pydantic import BaseModel

from agentflow import File, InvalidInput, Retry, Workflow, action, done, fail, goto, perform, sleep
from agentflow.engine import recovery, signals
from agentflow.engine.models import Run
from agentflow.engine.repairs import retrying
from agentflow.engine.worker import holding, runner
from agentflow.workflow.definition import workflows
from audit import states
from audit.models import Event
from audit.verification import verify
from tests.support.driving import Crash
from tests.support.waiting import in_background, together


class Count(BaseModel):
    n: int = 0
    log: list[str] = []


def one_step(function, state=Count, **options):
    flow = Workflow("flow", state=state, start="work")
    flow.step(name="work", **{"to": ["work"], **options})(function)
    return flow


def count_to(limit, note=""):
    def work(state, ctx):
        state.n += 1
        state.log += [note] if note else []
        return done() if state.n == limit else goto("work")

    return one_step(work)


TAKING_UP = len(["the claim, with the events that prove its state"])


def statements_of(engine, run):
    sent = []
    with connection.execute_wrapper(lambda execute, sql, *rest: sent.append(sql) or execute(sql, *rest)):
        runner.advance(run.id, engine.leases)
    return sent


def test_a_plain_step_costs_one_statement(engine):
    run = engine.start(count_to(20), work=False)
    assert len(statements_of(engine, run)) == TAKING_UP + 20
    assert engine.fresh(run).read_state().value["n"] == 20


def test_a_step_with_an_effect_costs_two_statements(engine):
    touch = action(name="touch")(lambda n: n + 1)

    def work(state, ctx):
        state.n = ctx.result or 0
        return done() if state.n == 10 else perform(touch.call(state.n), then="work")

    run = engine.start(one_step(work), work=False)
    assert len(statements_of(engine, run)) == TAKING_UP + 2 * 10 + 1
    assert engine.fresh(run).read_state().value["n"] == 10


def test_a_message_that_arrives_twice_does_nothing(engine):
    entered = []
    run = engine.start(one_step(lambda state, ctx: entered.append(1) or done()), work=False)
    together(*[lambda: engine.advance(run)] * 4)
    assert (len(statements_of(engine, run)), entered) == (len(["the claim", "was it for a limit?"]), [1])


def test_history_grows_with_what_changed_and_rebuilds_every_state(engine):
    run = engine.start(count_to(300, note="x" * 1000))
    encoded = sum(len(str(event.read(run.cipher))) for event in Event.objects.all())
    assert encoded < 5 * 300 * 1000
    assert [states.state_at(run, seq).value["n"] for seq in (1, 2, 150, 301)] == [0, 1, 149, 300]
    assert verify().events == 301


def test_a_large_state_that_was_only_in_events_survives_a_crash(engine):
    crashed = []

    def work(state, ctx):
        state.log.append(f"{state.n} " + "x" * 2000)
        state.n += 1
        if state.n == 5 and not crashed:
            crashed.append(ctx.attempt)
            raise Crash
        return done() if state.n == 8 else goto("work")

    run = engine.start(one_step(work))
    assert (run.status, run.state_seq, run.read_state().value["n"]) == ("running", 1, 4)
    run = engine.after(run, seconds=16)
    assert [line[0] for line in run.read_state().value["log"]] == list("01234567")
    verify()


def test_a_step_that_raises_is_retried_with_backoff_and_its_changes_are_discarded(engine):
    def work(state, ctx):
        state.n += 1
        if ctx.attempt < 3:
            raise ConnectionError("flaky")
        return done()

    run = engine.start(one_step(work, retry=Retry(attempts=3, first_delay=timedelta(minutes=1))))
    assert engine.after(run, seconds=40).attempts == 1
    assert engine.after(run, seconds=20).attempts == 2
    run = engine.after(run, minutes=2)
    assert (run.status, run.read_state().value["n"]) == ("completed", 1)


def test_a_step_that_keeps_raising_fails_with_its_cause_and_place(engine):
    run = engine.start(one_step(lambda state, ctx: 1 / 0, retry=Retry(attempts=1)))
    assert (run.status, run.cause, run.ending["message"]) == ("failed", "error", "ZeroDivisionError: division by zero")
    assert "test_steps.py:" in run.ending["where"]


def spoil(state, ctx):
    state.n = "many"
    return done()


def run_an_action(state, ctx):
    return action(name="direct")(lambda: None)()


@pytest.mark.parametrize(
    ("step", "says"),
    [
        (lambda state, ctx: goto("elsewhere"), "'elsewhere', which its to= does not allow"),
        (lambda state, ctx: None, "must return a move"),
        (spoil, "n: Input should be a valid integer"),
        (run_an_action, "cannot run the action 'direct' itself"),
        (lambda state, ctx: workflows.get("flow", 1).start(), "Return spawn"),
        (lambda state, ctx: fail("Out of stock"), "Out of stock"),
    ],
)
def test_a_mistake_in_a_step_fails_the_run_at_once_and_says_what_it_is(engine, step, says):
    run = engine.start(one_step(step))
    assert (run.status, run.read_state().value["n"]) == ("failed", 0)
    assert says in run.ending["message"]


def test_a_step_that_kills_its_worker_each_time_ends_as_orphaned(engine):
    def work(state, ctx):
        raise Crash

    run = engine.start(one_step(work))
    for _ in range(recovery.MAX_LOST_WORKERS):
        assert run.status == "running"
        run = engine.after(run, seconds=16)
    assert (run.status, run.cause) == ("failed", "orphaned")


def test_a_renewed_lease_is_not_reaped_and_a_reaped_worker_cannot_commit(engine):
    entered, released = threading.Event(), threading.Event()

    def work(state, ctx):
        state.log.append(f"attempt {ctx.attempt}")
        if ctx.attempt == 1:
            entered.set()
            released.wait(30)
            return done()
        return sleep(timedelta(days=1), then="work")

    run = engine.start(one_step(work), work=False)
    frozen = in_background(lambda: engine.advance(run))
    assert entered.wait(30)
    for _ in range(10):
        engine.leases.renew()
        assert engine.after(run, seconds=14).epoch == 1

    engine.after(run, seconds=2)
    released.set()
    run = frozen.result(30)
    assert (run.status, run.read_state().value["log"]) == ("waiting", ["attempt 2"])


def test_a_worker_cannot_commit_onto_a_run_that_another_worker_holds(engine):
    gates = {attempt: (threading.Event(), threading.Event()) for attempt in (1, 2)}

    def work(state, ctx):
        entered, released = gates[ctx.attempt]
        entered.set()
        released.wait(30)
        return done(f"attempt {ctx.attempt}")

    run = engine.start(one_step(work), work=False)
    first = in_background(lambda: engine.advance(run))
    assert gates[1][0].wait(30)
    engine.move_clock(seconds=16)
    recovery.reap(run.id)
    second = in_background(lambda: engine.advance(run))
    assert gates[2][0].wait(30)

    gates[1][1].set()
    assert first.result(30).status == "running"
    gates[2][1].set()
    assert second.result(30).ending == {"note": "attempt 2"}


def test_a_step_past_its_timeout_loses_the_run(engine):
    def work(state, ctx):
        in_background(engine.leases.enforce_timeouts).result()
        return done()

    run = engine.start(one_step(work, timeout=timedelta(microseconds=1), retry=Retry(attempts=1)))
    assert (run.status, run.cause) == ("failed", "timeout")


def test_a_worker_chains_again_when_only_the_head_of_the_trail_has_moved(engine):
    entered = []

    def work(state, ctx):
        entered.append(1)
        state.n = 7
        in_background(lambda: signals.send(ctx.run_id, "news", None, "sample-operator")).result()
        return done()

    run = engine.start(one_step(work))
    assert (engine.kinds(run), entered) == (["run.started", "signal.received", "run.completed"], [1])
    assert run.read_state().value["n"] == 7
    verify()


def test_a_worker_lets_go_at_the_end_of_its_time_slice_without_starting_a_call(engine, monkeypatch):
    touched = []
    touch = action(name="touch")(lambda: touched.append(1) or "ok")
    run = engine.start(
        one_step(lambda s, ctx: done() if ctx.result else perform(touch.call(), then="work")), work=False
    )
    with monkeypatch.context() as hurried:
        hurried.setattr(holding, "TIME_SLICE_SECONDS", -1)
        assert (engine.advance(run).status, run.effects.get().status, touched) == ("ready", "intended", [])
    assert (engine.work(run).status, touched) == ("completed", [1])


class Colour(enum.Enum):
    RED = "red"


class Values(BaseModel):
    price: Decimal
    at: datetime
    day: date
    blob: bytes
    colour: Colour
    text: str
    loose: dict[str, Any]


def test_values_are_equal_after_storage_in_state_arguments_and_results(engine):
    given = Values(
        price=Decimal("10.10"),
        at=datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        day=date(2026, 2, 28),
        blob=b"\x00\xff",
        colour=Colour.RED,
        text="nul\x00 <b>",
        loose={"big": 10**30, "price": Decimal("1.50"), "$tag": float("inf"), "half": "\ud83d"},
    )
    seen = []

    @action
    async def echo(values: Values) -> Values:
        await asyncio.sleep(0)
        seen.append(values)
        return values

    async def work(state, ctx):
        seen.append(ctx.result or state)
        return done() if ctx.result else perform(echo.call(state), then="work")

    assert engine.start(one_step(work, state=Values), given).status == "completed"
    assert [repr(each) for each in seen] == [repr(given)] * 3


class Upload(BaseModel):
    file: File
    copy_of: File | None = None


def test_a_file_is_stored_beside_the_state_and_read_in_any_step(engine):
    async def work(state, ctx):
        if state.copy_of:
            return done(state.copy_of.read().decode())
        state.copy_of = File.from_bytes("copy.txt", state.file.read().upper())
        return goto("work")

    flow = one_step(work, state=Upload)
    run = engine.start(flow, {"file": {"name": "a.txt", "text": "marker"}})
    assert run.ending == {"note": "MARKER"}
    with pytest.raises(InvalidInput, match="must come with its content"):
        engine.start(flow, {"file": run.read_state().value["file"]})


def test_a_state_field_that_the_code_no_longer_has_stops_the_run_by_name(engine):
    run = engine.start(count_to(1), work=False)
    old = workflows.entries.pop(("flow", 1))

    class Renamed(BaseModel):
        n: int = 0

    one_step(lambda state, ctx: done(), state=Renamed)
    run = engine.work(run)
    assert (run.cause, "log:" in run.ending["message"]) == ("no_migration", True)
    workflows.entries["flow", 1] = old
    retrying.retry(run.id, "sample-operator")
    assert engine.work(run).status == "completed"


def test_a_worker_claims_only_the_versions_that_it_has(engine):
    run = engine.start(count_to(1), work=False)
    del workflows.entries["flow", 1]
    assert (engine.advance(run).status, engine.fresh(run).attempts) == ("ready", 0)


def test_starting_joins_the_callers_transaction(engine):
    flow = count_to(1)
    with transaction.atomic():
        flow.start()
        transaction.set_rollback(True)
    with transaction.atomic():
        started = flow.start({"n": "0"})
        assert in_background(Run.objects.count).result() == 0
    engine.work()
    assert [(str(run.id), run.status) for run in Run.objects.all()] == [(started.id, "completed")]


def test_racing_starts_with_one_key_give_one_run(engine):
    flow = count_to(1)
    started = together(*[lambda: flow.start(key="TICKET-7")] * 4)
    assert ({each.id for each in started}, sum(each.created for each in started)) == ({str(Run.objects.get().id)}, 1)


@pytest.mark.parametrize(
    ("given", "options", "field"),
    [
        ({"n": "many"}, {}, "n"),
        ({"m": 1}, {}, "m"),
        ({}, {"key": "a\x00"}, "key"),
        ({}, {"labels": {"a": 1}}, "labels"),
    ],
)
def test_input_that_does_not_fit_is_refused_by_its_field(engine, given, options, field):
    with pytest.raises(InvalidInput) as refusal:
        count_to(1).start(given, **options)
    assert (list(refusal.value.problems), Run.objects.count()) == ([field], 0)


def test_attempts_that_raised_are_not_counted_as_lost_workers(engine):
    def work(state, ctx):
        if ctx.attempt < 7:
            raise Crash if ctx.attempt == 6 else ConnectionError
        return done()

    run = engine.start(one_step(work, retry=Retry(attempts=10)))
    for _ in range(6):
        run = engine.after(run, minutes=1)
    assert run.status == "completed"


def test_the_halves_of_a_character_joined_by_a_step_leave_the_history_whole(engine):
    def work(state, ctx):
        state.log = ["".join([*state.log, chr(0xDE00 if state.log else 0xD83D)])]
        return goto("work") if state.log == ["\ud83d"] else done()

    assert engine.start(one_step(work)).read_state().value["log"] == ["😀"]
    verify()


def test_a_subclass_whose_fields_would_be_dropped_is_refused(engine):
    class Larger(Count):
        more: int = 1

    class Holder(BaseModel):
        counts: list[Count] = []

    run = engine.start(one_step(lambda state, ctx: state.counts.append(Larger()) or done(), state=Holder))
    assert "counts.0: A Larger here would be read back as a Count" in run.ending["message"]
