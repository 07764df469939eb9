"""A workflow whose runs do as their input says."""

from datetime import timedelta

from pydantic import BaseModel

from agentflow import Retry, Workflow, done, fail, goto, wait_for
from tests.support.driving import Crash


class Chore(BaseModel):
    name: str = "chore"
    does: str = "complete"
    seconds: float = 0


def define_chore(take=lambda seconds: None, name="chore"):
    chore = Workflow(name, state=Chore, start="work", title=lambda state: state.name)

    @chore.step(to=["listen", "tidy"], retry=Retry(attempts=2))
    def work(state, ctx):
        take(state.seconds)
        if ctx.attempt == 1 and state.does in ("stumble", "crash"):
            raise ValueError if state.does == "stumble" else Crash
        return {"fail": fail("No."), "wait": goto("listen"), "tidy": goto("tidy")}.get(state.does) or done()

    @chore.step(to=["tidy"])
    def listen(state, ctx):
        return wait_for("go", then="tidy", timeout=timedelta(days=900), timed_out="tidy")

    @chore.step()
    def tidy(state, ctx):
        return done()

    return chore
