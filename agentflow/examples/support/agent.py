"""The `support` agent."""

from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel, Field

from agentflow import Agent, Wording, gated

from .actions import find_order, refund_order
from .orders import number_in
from .sample_model import configured_or_sample


class Resolution(BaseModel):
    reply: str = Field(description="What to tell the customer.")
    refunded: Decimal = Field(description="The amount that was really refunded, or 0.")


support = Agent(
    "support",
    instructions="Settle the customer's complaint. Refund only what the order shows, and say why as you do.",
    tools=[
        find_order,
        gated(
            refund_order,
            reviewers="finance",
            timeout=timedelta(days=2),
            when=lambda amount: amount >= 50,
            editable=["amount"],
            title=lambda order, amount: f"Refund EUR {amount:,.2f} on order {order}",
            wording=lambda amount: Wording(button=f"Approve and refund EUR {amount:,.2f}"),
        ),
    ],
    output=Resolution,
    model=configured_or_sample,
    title=lambda state: f"Complaint about order {number}" if (number := number_in(state.prompt)) else "Complaint",
    description="Looks up an order, and asks finance before it refunds EUR 50 or more.",
    prompt_description="A complaint that names an order from 1001 to 1007, such as “Order 1003 arrived broken.”",
)
