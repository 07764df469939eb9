"""The workflow that most tests use, and a bank that remembers what reached it."""

import threading
from contextlib import contextmanager
from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

from pydantic import BaseModel

from agentflow import Workflow, action, ask, done, goto, perform
from tests.support.waiting import in_background

SMALL = {"amount": "10"}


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


def answering(*answers):
    """A bank that gives these answers in turn, raising those that are exceptions."""

    def bank(calls):
        answer = answers[min(len(calls), len(answers)) - 1]
        if isinstance(answer, BaseException):
            raise answer
        return answer

    return bank


def settle_doubt(engine, run, account, **answer):
    engine.decide(engine.pending(run)[0], account, "answer", answer=answer)
    return engine.work(run)


@contextmanager
def frozen_in_its_call(engine, given=SMALL, approver=None, **action_options):
    """A refund whose first attempt hangs until the block ends or calls `wake`, and then succeeds with "late"."""
    calling, released = threading.Event(), threading.Event()

    def bank(calls):
        return "again" if len(calls) > 1 else (calling.set(), released.wait(30), "late")[-1]

    refund = define_refund(bank=bank, **action_options)
    if approver:
        refund.run = engine.start(refund.workflow)
        engine.decide(engine.pending(refund.run)[0], approver)
    else:
        refund.run = engine.start(refund.workflow, given, work=False)
    worker = in_background(lambda: engine.advance(refund.run))
    refund.wake = lambda: (released.set(), worker.result(30))
    assert calling.wait(30)
    try:
        yield refund
    finally:
        refund.wake()


def define_signed_off(paid):
    pay = action(name="pay")(lambda: paid.append(1))
    flow = Workflow("signed-off", state=Refund, start="ask")
    ways = {"approved": "prepare", "rejected": "end", "timed_out": "end"}
    flow.step(name="ask", to=["prepare", "end"])(
        lambda state, ctx: ask(None, title="Go ahead?", reviewers="finance", timeout=timedelta(days=1), **ways)
    )
    flow.step(name="prepare", to="pay")(lambda state, ctx: goto("pay"))
    flow.step(name="pay", to="end")(lambda state, ctx: perform(pay.call(), then="end"))
    flow.step(name="end")(lambda state, ctx: done())
    return flow
