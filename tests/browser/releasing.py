"""A workflow whose call only someone who has just signed in may approve."""

from datetime import timedelta

from pydantic import BaseModel

from agentflow import Workflow, action, ask, done


class Funds(BaseModel):
    amount: int = 9000


@action(fresh_sign_in=timedelta(minutes=5))
def release_funds(amount: int) -> str:
    return "released"


funds = Workflow("funds", state=Funds, start="review")


@funds.step(to=["released", "kept"])
def review(state, ctx):
    return ask(
        release_funds.call(state.amount),
        title="Release the sample funds",
        reviewers="sample-treasury",
        timeout=timedelta(days=1),
        approved="released",
        rejected="kept",
        timed_out="kept",
    )


funds.step(name="released")(lambda state, ctx: done())
funds.step(name="kept")(lambda state, ctx: done())
