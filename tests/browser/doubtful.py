"""A workflow whose call is always in doubt."""

from decimal import Decimal

from pydantic import BaseModel

from agentflow import Workflow, action, done, perform


class Transfer(BaseModel):
    amount: Decimal = Decimal("250.00")


@action
def wire(amount: Decimal) -> str:
    raise ConnectionResetError("The sample bank hung up.")


doubtful = Workflow("doubtful", state=Transfer, start="send", title=lambda state: "A sample transfer")
doubtful.step(name="send", to="sent")(lambda state, ctx: perform(wire.call(state.amount), then="sent"))
doubtful.step(name="sent")(lambda state, ctx: done())
