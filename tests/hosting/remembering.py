"""A workflow that sleeps, remembers, and recalls in both ways."""

from datetime import timedelta

from pydantic import BaseModel

from agentflow import Namespace, Workflow, done, perform, sleep


class Recalled(BaseModel):
    by_text: str = ""
    by_meaning: str = ""


remembering = Workflow("remembering", state=Recalled, start="rest")
facts = Namespace("facts", readers="remembering", writers="remembering")


@remembering.step(to="note")
def rest(state, ctx):
    return sleep(timedelta(seconds=0.5), then="note")


@remembering.step(to="search")
def note(state, ctx):
    return perform(facts.remember.call("Ada is allergic to peanuts."), then="search")


@remembering.step(to="ponder")
def search(state, ctx):
    return perform(facts.recall.call("peanuts", by="text"), then="ponder")


@remembering.step(to="end")
def ponder(state, ctx):
    state.by_text = ctx.result.entries[0].text
    return perform(facts.recall.call("What can she not eat?", by="meaning"), then="end", failed="end")


@remembering.step()
def end(state, ctx):
    state.by_meaning = str(ctx.error) if ctx.error else ctx.result.entries[0].text
    return done()
