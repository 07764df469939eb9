"""A workflow for real workers, which does as its input says and notes outside the database what ran, and where."""

import os
import re
import signal
import time
from datetime import timedelta
from pathlib import Path

from pydantic import BaseModel

from agentflow import Context, Move, Retry, Workflow, action, ask, done, goto, perform, sleep

FOLDER = Path(os.environ["ERRANDS_FOLDER"])
AT_ONCE = Retry(first_delay=timedelta(seconds=0.01))


class Errand(BaseModel):
    name: str
    step: str = ""
    call: str | None = None
    action: str = "deliver"
    ask_hours: float = 0
    sleep_hours: float = 0
    stepped_in: int | None = None


def behave(name, place, how):
    """Take some seconds, "wait" to be released, or "die". To "kill" is to spin at first, and later wait and die."""
    with (FOLDER / "marks").open("a") as marks:
        marks.write(f"{name} {place} {os.getpid()}\n")
    if how == "kill" and (FOLDER / "marks").read_text().count(f"{name} {place}") == 1:
        re.match(r"(a+)+$", "a" * 100 + "b")
    if how in ("wait", "kill"):
        while not ((FOLDER / name).exists() or (FOLDER / f"{name}.{os.getpid()}").exists()):
            time.sleep(0.05)
    if how in ("die", "kill"):
        os.kill(os.getpid(), signal.SIGKILL)
    if how.isdecimal():
        time.sleep(int(how))


@action
def deliver(name: str, how: str) -> None:
    behave(name, "call", how)


@action(idempotent=True, retry=AT_ONCE)
def deliver_by_key(name: str, how: str, *, idempotency_key: str) -> None:
    behave(name, "call", how)


@action(read_only=True, retry=AT_ONCE)
def look_up(name: str, how: str) -> None:
    behave(name, "call", how)


ACTIONS = {each.name: each for each in (deliver, deliver_by_key, look_up)}

errand = Workflow("errand", state=Errand, start="begin")


@errand.step(to=["end", "expired"])
def begin(state: Errand, ctx: Context) -> Move:
    behave(state.name, "step", state.step)
    state.stepped_in = os.getpid()
    call = None if state.call is None else ACTIONS[state.action].call(name=state.name, how=state.call)
    if state.ask_hours:
        ways = {"approved": "end", "rejected": "end", "timed_out": "expired"}
        return ask(call, title=state.name, reviewers="errands", timeout=timedelta(hours=state.ask_hours), **ways)
    if state.sleep_hours:
        return sleep(timedelta(hours=state.sleep_hours), then="end")
    return perform(call, then="end") if call else goto("end")


@errand.step()
def end(state: Errand, ctx: Context) -> Move:
    behave(state.name, "end", "")
    return done()


@errand.step()
def expired(state: Errand, ctx: Context) -> Move:
    return done()


hasty = Workflow("hasty", state=Errand, start="hurry")


@hasty.step(timeout=timedelta(seconds=0.5), retry=Retry(attempts=1))
def hurry(state: Errand, ctx: Context) -> Move:
    behave(state.name, "step", state.step)
    return done()
