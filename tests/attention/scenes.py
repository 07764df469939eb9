"""Heartbeats as healthy processes give them, and a workflow that fails with whatever error it is given."""

from types import SimpleNamespace

from pydantic import BaseModel

from agentflow import Workflow, done, fail
from agentflow.attention import lines
from agentflow.engine import presence
from agentflow.engine.models import Process
from agentflow.engine.versions import deploys
from audit.seals import sealing


class Order(BaseModel):
    error: str = "The shop is closed."


def define_shop(name="shop", **options):
    """It fails until `.is_open`."""
    shop = SimpleNamespace(is_open=False, workflow=Workflow(name, state=Order, start="order", **options))
    shop.workflow.step(name="order")(lambda state, ctx: done() if shop.is_open else fail(state.error))
    return shop


def beat(*, worker=True, scheduler=True, **facts):
    """Only these are alive, as of now."""
    Process.objects.all().delete()
    if worker:
        presence.Presence(presence.WORKER).beat(**{"hearing": True, "threads": 8, **deploys.loaded(), **facts})
    if scheduler:
        presence.Presence(presence.SCHEDULER).beat()
        sealing.seal()


def keys(**processes):
    beat(**processes)
    return [line.key for line in lines.current()]


def only_line(**processes):
    beat(**processes)
    [line] = lines.current()
    return line
