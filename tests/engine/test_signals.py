from datetime import timedelta
from typing import Any

import pytest
from pydantic import BaseModel

from agentflow import Workflow, done, sleep, wait_for
from agentflow.engine import controls, signals
from agentflow.engine.transition import IllegalTransition
from tests.support.waiting import together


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
