"""Workflows that get into each kind of trouble. The world is the working folder: calls leave a line in `calls`."""

import os
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from agentflow import NotDone, Workflow, action, ask, done, fail, perform


class Order(BaseModel):
    name: str
    reviewers: str = "finance"
    seconds: int = 86_400


@action
def take_back(name: str) -> None:
    raise NotDone("The sample bank takes nothing back.")


@action(undo=take_back)
def transfer(name: str) -> str:
    with Path("calls").open("a") as calls:
        print(name, file=calls)
    if name == "unanswered":
        raise ConnectionResetError("The sample bank hung up.")
    return "booked"


def define(name, begin):
    workflow = Workflow(name, state=Order, start="begin", title=lambda state: f"Sample order {state.name}")
    workflow.step(name="begin", to="end")(lambda state, ctx: begin(state))
    workflow.step(name="end")(lambda state, ctx: done())
    return workflow


def pay(state):
    return (
        fail("The sample shop is closed.")
        if Path("closed").exists()
        else perform(transfer.call(state.name), then="end")
    )


def review(state):
    ways, timeout = dict.fromkeys(["approved", "rejected", "timed_out"], "end"), timedelta(seconds=state.seconds)
    return ask(transfer.call(state.name), title=f"Pay {state.name}", reviewers=state.reviewers, timeout=timeout, **ways)


direct, reviewed = define("direct", pay), define("reviewed", review)
if not os.environ.get("SAMPLE_OLD_RELEASE"):
    newer = define("newer", pay)
