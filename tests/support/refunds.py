"""The workflow that most tests use, and a bank that remembers what reached it."""

from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

from pydantic import BaseModel

from agentflow import Workflow, action, ask, done, perform


class Refund(BaseModel):
    order: str = "A-1"
    amount: Decimal = Decimal("120.00")
    receipt: str | None = None
    error: str | None = None
    decided_by: list[str] = []
    comment: str = ""


def define_refund(*, bank=None, failed="not_done", asking=None, **action_options):
    """Gives `.workflow`, `.action`, and `.calls`: each (order, amount, key) that reached the bank.

    `bank(calls)` runs inside the action, after the call is counted. `asking` overrides arguments of the `ask`.
    Amounts under 50 need no approval.
    """
    calls = []

    @action(**action_options)
    def pay_back(order: str, amount: Decimal, *, idempotency_key: str) -> str:
        calls.append((order, amount, idempotency_key))
        return bank(calls) if bank else f"receipt-{len(calls)}"

    refund = Workflow("refund", state=Refund, start="review", title=lambda state: f"Refund of {state.order}")

    @refund.step(to=["refunded", "declined", "expired", "not_done"])
    def review(state, ctx):
        call = pay_back.call(order=state.order, amount=state.amount)
        if state.amount < 50:
            return perform(call, then="refunded", failed=failed)
        options = {
            "title": f"Refund {state.amount} on order {state.order}",
            "reviewers": "finance",
            "timeout": timedelta(days=2),
            "approved": "refunded",
            "rejected": "declined",
            "timed_out": "expired",
            "failed": failed,
        }
        return ask(call, **options | (asking or {}))

    def finish(state, ctx):
        state.receipt, state.error = ctx.result, ctx.error and ctx.error.cause
        if ctx.decision:
            state.decided_by, state.comment = ctx.decision.by, ctx.decision.comment
        return done()

    for name in ("refunded", "declined", "expired", "not_done"):
        refund.step(name=name)(finish)
    return SimpleNamespace(workflow=refund, action=pay_back, calls=calls)
