"""A batch that would flood a provider, and a payment that a person approves meanwhile and that needs the same one."""

import json
import os
import time
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from agentflow import Context, Limit, Move, Workflow, action, ask, done, perform

LIMIT = Limit(**json.loads(os.environ.get("PROVIDER_LIMIT", "{}")))


class Job(BaseModel):
    thinks_for: float = 0
    called_at: float | None = None


@action(limit=LIMIT)
def use_provider() -> float:
    """It logs its own beginning and end, so that the limit is judged from outside."""
    began = time.time()
    time.sleep(0.3)
    with Path(os.environ["PROVIDER_LOG"]).open("a") as log:
        log.write(f"{began} {time.time()}\n")
    return began


batch = Workflow("batch", state=Job, start="think")
payment = Workflow("payment", state=Job, start="request")


@batch.step(to=["finish"])
def think(state: Job, ctx: Context) -> Move:
    time.sleep(state.thinks_for)
    return perform(use_provider.call(), then="finish")


@payment.step(to=["finish"])
def request(state: Job, ctx: Context) -> Move:
    ways = dict.fromkeys(("approved", "rejected", "timed_out"), "finish")
    return ask(use_provider.call(), title="Pay?", reviewers="finance", timeout=timedelta(hours=1), **ways)


@batch.step()
@payment.step()
def finish(state: Job, ctx: Context) -> Move:
    state.called_at = ctx.result
    return done()
