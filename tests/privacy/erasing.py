"""Erasing as an admin would, and small families to erase."""

from pydantic import BaseModel

from agentflow import Workflow, done, fail, spawn, wait_for
from agentflow.engine.models import Run
from agentflow.privacy import finishing, ordering, planning, upkeep
from agentflow.privacy.scopes import Label

ACME = Label("customer", "acme")
OF_ACME = {"labels": {"customer": "acme"}}


class Note(BaseModel):
    text: str = "private"
    waits: bool = False
    fails: bool = False


def order(scope, reason="Ticket 7"):
    return ordering.order(scope, planning.plan_for(scope).code, reason, "sample-admin")


def erase(scope, reason="Ticket 7"):
    erasure = order(scope, reason)
    finishing.finish(erasure.id)
    erasure.refresh_from_db()
    return erasure


def why_kept(scope):
    return " ".join(reason for each in planning.plan_for(scope).kept for reason in each.reasons)


def erased(*runs):
    found = Run.objects.select_related("keyring").in_bulk([run.id for run in runs])
    return [found[run.id].keyring.is_erased for run in runs]


def sweep():
    upkeep.Upkeep().erase_what_is_due(seconds=600)


def define_note(name="note"):
    flow = Workflow(name, state=Note, start="begin")

    @flow.step(to=["end"])
    def begin(state, ctx):
        return fail("It went wrong.") if state.fails else wait_for("go", then="end") if state.waits else done()

    flow.step(name="end")(lambda state, ctx: done())
    return flow


def define_parent(child, given=None):
    """It has one child, and may then wait."""
    flow = Workflow("parent", state=Note, start="begin")
    flow.step(name="begin", to="back")(lambda state, ctx: spawn(child, given or {"fails": state.fails}, then="back"))
    flow.step(name="back", to="end")(lambda state, ctx: wait_for("go", then="end") if state.waits else done())
    flow.step(name="end")(lambda state, ctx: done())
    return flow
