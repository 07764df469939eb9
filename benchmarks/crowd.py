"""Workflows that come in numbers: runs that hold a worker, runs that only wait, and the children of one parent."""

import time
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from agentflow import Context, Move, Workflow, done, sleep, spawn


class Watch(BaseModel):
    folder: str
    resumed_at: float | None = None


watch = Workflow("watch", state=Watch, start="hold")


@watch.step(timeout=timedelta(hours=1))
def hold(state: Watch, ctx: Context) -> Move:
    """The first attempt lasts until its worker dies."""
    if ctx.attempt == 1:
        (Path(state.folder) / ctx.run_id).touch()
        time.sleep(3600)
    state.resumed_at = time.time()
    return done()


class Number(BaseModel):
    value: int = 0


sleeper = Workflow("sleeper", state=Number, start="lie_down")


@sleeper.step(to=["get_up"])
def lie_down(state: Number, ctx: Context) -> Move:
    return sleep(timedelta(days=30), then="get_up")


@sleeper.step()
def get_up(state: Number, ctx: Context) -> Move:
    return done()


child = Workflow("child", state=Number, start="double")


@child.step()
def double(state: Number, ctx: Context) -> Move:
    state.value *= 2
    return done()


class Family(BaseModel):
    size: int
    at_once: int
    is_in_order: bool = False


parent = Workflow("parent", state=Family, start="fan_out")


@parent.step(to=["gather"])
def fan_out(state: Family, ctx: Context) -> Move:
    return spawn(child, [Number(value=each) for each in range(state.size)], then="gather", at_once=state.at_once)


@parent.step()
def gather(state: Family, ctx: Context) -> Move:
    state.is_in_order = [each.value for each in ctx.result] == [2 * each for each in range(state.size)]
    return done()
