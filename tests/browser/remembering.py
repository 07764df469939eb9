"""A workflow that looks for the entry nearest in meaning to its text, and then remembers the text, linked to it."""

from pydantic import BaseModel

from agentflow import Namespace, Workflow, done, perform

shops = Namespace("shops", per="shop", readers="jot", writers="jot")


class Jotting(BaseModel):
    text: str
    days: float | None = None


jot = Workflow("jot", state=Jotting, start="look")


@jot.step(to="write")
def look(state, ctx):
    return perform(shops.recall.call(state.text, by="meaning", limit=1), then="write")


@jot.step(to="written")
def write(state, ctx):
    return perform(
        shops.remember.call(state.text, [each.id for each in ctx.result.entries], state.days), then="written"
    )


@jot.step()
def written(state, ctx):
    return done()
