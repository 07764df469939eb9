from datetime import timedelta
from decimal import Decimal
from typing import Any

import pytest
from pydantic import BaseModel

from agentflow import File, InvalidInput, Workflow, done, sleep, wait_for
from agentflow.engine import controls, signals
from agentflow.engine.transition import IllegalTransition
from tests.support.waiting import in_background, together


class Heard(BaseModel):
    heard: list[Any] = []


@pytest.fixture
def listener():
    flow = Workflow("listener", state=Heard, start="listen")

    @flow.step(to=["listen", "stopped", "silence"])
    def listen(state, ctx):
        if ctx.signal:
            state.heard.append(ctx.result)
        return wait_for({"note": "listen", "stop": "stopped"}, timeout=timedelta(days=30), timed_out="silence")

    for name in ("stopped", "silence"):
        flow.step(name=name)(lambda state, ctx: done())
    return flow


def send(run, name, payload=None):
    signals.send(run.id, name, payload, "sample-operator")


def test_signals_queue_in_order_and_each_is_consumed_once(engine, listener):
    run = engine.start(listener, work=False)
    for name, payload in [("note", 1), ("other", 2), ("note", {"a": [None]}), ("stop", None), ("note", 3)]:
        send(run, name, payload)
    run = engine.work(run)
    assert (run.step, run.read_state().value["heard"]) == ("stopped", [1, {"a": [None]}])


def test_no_signal_is_lost_to_a_worker_that_is_just_going_to_sleep(engine, listener):
    run = engine.start(listener, work=False)
    for number in range(15):
        together(lambda: engine.advance(run), lambda number=number: send(run, "note", number))
    assert engine.work(run).read_state().value["heard"] == list(range(15))


def test_a_signal_after_the_timeout_does_not_count_even_before_the_scheduler_notices(engine, listener):
    run = engine.start(listener)
    engine.move_clock(days=30)
    send(run, "note", "late")
    run = engine.work(run)
    assert (run.step, run.read_state().value["heard"]) == ("silence", [])


def test_a_finished_run_takes_no_signal(engine, listener):
    run = engine.after(engine.start(listener), days=30)
    with pytest.raises(IllegalTransition, match="completed"):
        send(run, "note")


def test_signals_and_timers_settle_while_a_run_is_paused(engine, listener):
    signalled, silent = engine.start(listener), engine.start(listener)
    for run in (signalled, silent):
        controls.pause(run.id, "sample-operator")
    send(signalled, "stop")
    engine.after(silent, days=31)
    assert [(run.status, run.step) for run in map(engine.fresh, (signalled, silent))] == [
        ("paused", "stopped"),
        ("paused", "silence"),
    ]


def test_a_long_sleep_ends_once_and_not_early(engine):
    woke = []
    flow = Workflow("sleeper", state=Heard, start="doze")
    flow.step(name="doze", to="wake")(lambda state, ctx: sleep(timedelta(days=90), then="wake"))
    flow.step(name="wake")(lambda state, ctx: woke.append(ctx.result) or done())
    run = engine.start(flow)
    assert engine.after(run, days=89, hours=23).status == "waiting"
    engine.move_clock(days=7)
    together(*[lambda: signals.wake(run.id)] * 3)
    assert (engine.work(run).status, woke, engine.kinds(run).count("run.woke")) == ("completed", [None], 1)


class Parcel(BaseModel):
    weight: Decimal
    photo: File | None = None


def typed_listener(waits_for="parcel"):
    flow = Workflow("typed", state=Heard, start="listen", signals={"parcel": Parcel, "stop": None})
    flow.step(name="listen", to="heard")(lambda state, ctx: wait_for(waits_for, then="heard"))
    flow.step(name="heard")(lambda state, ctx: done(f"{ctx.result.weight!r} {ctx.result.photo.read()}"))
    return flow


@pytest.mark.parametrize("early", [True, False])
def test_a_declared_payload_reaches_its_step_with_its_type_and_its_file(engine, early):
    run = engine.start(typed_listener(), work=not early)
    send(run, "parcel", {"weight": "1.50", "photo": {"name": "a", "text": "pixels"}})
    assert engine.work(run).ending == {"note": "Decimal('1.50') b'pixels'"}


@pytest.mark.parametrize(
    ("name", "payload", "field"),
    [("parcel", {"weight": "heavy"}, "payload.weight"), ("stop", 1, "payload"), ("parcle", {}, "name")],
)
def test_a_signal_that_does_not_fit_is_refused_and_leaves_no_trace(engine, name, payload, field):
    run = engine.start(typed_listener())
    with pytest.raises(InvalidInput) as refusal:
        send(run, name, payload)
    assert (list(refusal.value.problems), engine.work(run).seq) == ([field], run.seq)


def test_waiting_for_a_signal_that_could_never_be_sent_is_a_mistake(engine):
    assert (
        "waits for 'parcle', which signals= does not name" in engine.start(typed_listener("parcle")).ending["message"]
    )


def test_a_signal_is_committed_before_the_step_that_it_wakes_and_outlives_that_steps_failure(engine):
    seen = []

    def heard(state, ctx):
        seen.append((ctx.result, in_background(lambda: "signal.received" in engine.kinds(run)).result()))
        return done() if len(seen) > 1 else 1 / 0

    flow = Workflow("flow", state=Heard, start="listen")
    flow.step(name="listen", to="heard")(lambda state, ctx: wait_for("note", then="heard"))
    flow.step()(heard)
    run = engine.start(flow)
    send(run, "note", 7)
    assert (engine.after(engine.work(run), minutes=1).status, seen) == ("completed", [(7, True)] * 2)


def test_after_a_week_switched_off_each_timer_that_is_due_fires_once_and_no_other(engine):
    flow = Workflow("flow", state=Heard, start="rest")
    flow.step(name="rest", to="up")(lambda state, ctx: sleep(timedelta(seconds=state.heard[0]), then="up"))
    flow.step(name="up")(lambda state, ctx: done())
    runs = [engine.start(flow, {"heard": [seconds]}) for seconds in (30, 6 * 86_400, 90 * 86_400)]
    engine.after(runs[0], days=7)
    assert [engine.kinds(run).count("run.woke") for run in runs] == [1, 1, 0]
    assert [engine.after(runs[2], days=days).status for days in (82, 1)] == ["waiting", "completed"]
