"""A workflow that notes when the step after a decision begins."""

import time
from datetime import timedelta

from pydantic import BaseModel

from agentflow import Context, Move, Workflow, action, ask, done


class Lap(BaseModel):
    with_call: bool
    resumed_at: float | None = None


@action
def do_nothing() -> None:
    pass


stopwatch = Workflow("stopwatch", state=Lap, start="request")


@stopwatch.step(to=["resume"])
def request(state: Lap, ctx: Context) -> Move:
    call = do_nothing.call() if state.with_call else None
    return ask(
        call,
        title="Go on?",
        reviewers="stopwatch",
        timeout=timedelta(hours=1),
        approved="resume",
        rejected="resume",
        timed_out="resume",
    )


@stopwatch.step()
def resume(state: Lap, ctx: Context) -> Move:
    state.resumed_at = time.time()
    return done()
