"""A plain workflow that makes whatever calls a test hands it."""

from uuid import uuid4

from pydantic import BaseModel

from agentflow import Namespace, Workflow, done, perform
from agentflow.memory import writing
from agentflow.memory.models import Entry
from agentflow.workflow.recollection import Address, Origin


class Errand(BaseModel):
    results: list = []


class Clerk:
    def __init__(self, engine, name="clerk", **labels):
        self.engine, self.labels, self.calls = engine, labels, []
        self.workflow = Workflow(name, state=Errand, start="next")
        self.workflow.step(name="next", to="next")(self._next)

    def _next(self, state, ctx):
        if ctx.error or ctx.result:
            state.results.append(str(ctx.error) if ctx.error else ctx.result.model_dump())
        if len(state.results) == len(self.calls):
            return done()
        return perform(self.calls[len(state.results)], then="next", failed="next")

    def all(self, *calls, **labels):
        """Each call's result, or the sentence with which it failed."""
        self.calls = calls
        self.run = self.engine.start(self.workflow, labels=labels or self.labels)
        assert self.run.status == "completed", self.run.ending
        return self.run.read_state().value["results"]

    def do(self, call, **labels):
        return self.all(call, **labels)[0]

    def write(self, namespace, *texts, **options):
        return [each["entry"] for each in self.all(*(namespace.remember.call(text, **options) for text in texts))]

    def texts(self, namespace, query, **options):
        return [entry["text"] for entry in self.do(namespace.recall.call(str(query), **options))["entries"]]


def define_facts(**options):
    return Namespace("facts", **{"readers": "clerk", "writers": "clerk", "by_meaning": False} | options)


def write_entry():
    entry_id = writing.remember(Address("facts"), "A fact", origin=Origin(uuid4(), "clerk"), key="a", with_vector=False)
    return Entry.objects.get(id=entry_id)
