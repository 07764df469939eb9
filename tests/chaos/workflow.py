"""The workflow that the faults fall on. Its sleeps are slow work: they give a fault somewhere to land."""

import random
import time
from datetime import timedelta
from decimal import Decimal

from pydantic import BaseModel

from agentflow import (
    Context,
    Move,
    NotDone,
    Retry,
    Workflow,
    action,
    ask,
    done,
    goto,
    perform,
    roll_back,
    sleep,
    spawn,
    wait_for,
)
from agentflow.examples.sandbox import client as bank
from agentflow.examples.sandbox.outcomes import saying_if_nothing_happened
from tests.chaos import agent, sabotage
from tests.chaos.marks import marked
from tests.chaos.plan import CALL_TIMEOUT_SECONDS

sabotage.apply_if_asked()
agent.define()

_SLOW_SECONDS = 0.4
_PATIENCE = {
    "timeout": timedelta(seconds=CALL_TIMEOUT_SECONDS),
    "retry": Retry(10, first_delay=timedelta(seconds=0.5), longest_delay=timedelta(seconds=2)),
}


def _pay(kind, reference, amount, key=None):
    """Given no key, the bank pays every request."""
    with marked(f"{kind} unsent", reference):
        time.sleep(_SLOW_SECONDS)
    with marked(f"{kind} paid", reference), saying_if_nothing_happened():
        return bank.pay(account="sample", name=kind, amount=amount, currency="EUR", reference=reference, key=key)


def find_payment(reference: str) -> str:
    if found := bank.payments(reference):
        return found[0].id
    raise NotDone("The bank has no such payment.")


@action(**_PATIENCE)
def refund(reference: str, amount: Decimal) -> str:
    return _pay("plain", f"{reference} refund", amount)


@action(idempotent=True, undo=refund, **_PATIENCE)
def pay_keyed(reference: str, amount: Decimal, *, idempotency_key: str) -> str:
    return _pay("keyed", reference, amount, idempotency_key)


@action(reconcile=find_payment, undo=refund, **_PATIENCE)
def pay_reconciled(reference: str, amount: Decimal) -> str:
    return _pay("reconciled", reference, amount)


@action(undo=refund, **_PATIENCE)
def pay_plain(reference: str, amount: Decimal) -> str:
    return _pay("plain", reference, amount)


PAY = {"keyed": pay_keyed, "reconciled": pay_reconciled, "plain": pay_plain}


class Purchase(BaseModel):
    key: str
    invoice_kind: str
    fee_kind: str
    quorum: int
    detour: str
    is_returned: bool
    patience_seconds: int
    receipts: list[str] = []


purchase = Workflow("purchase", state=Purchase, start="review")
fee = Workflow("fee", state=Purchase, start="charge")


@purchase.step(to=["paid", "closed"])
def review(state: Purchase, ctx: Context) -> Move:
    # Another amount each time that the step runs, and only the one that the reviewers saw may be paid.
    amount = Decimal(random.randrange(100, 1_000_000)) / 100
    return ask(
        PAY[state.invoice_kind].call(reference=f"{state.key} invoice", amount=amount),
        title=f"Pay {state.key}",
        reviewers="finance",
        quorum=state.quorum,
        timeout=timedelta(seconds=state.patience_seconds),
        approved="paid",
        rejected="closed",
        timed_out="closed",
        failed="closed",
    )


@purchase.step(to=["charge", "joined", "closed"])
def paid(state: Purchase, ctx: Context) -> Move:
    state.receipts.append(ctx.result)
    match state.detour:
        case "timer":
            return sleep(timedelta(seconds=1), then="charge")
        case "signal":
            return wait_for("delivered", then="charge", timeout=timedelta(hours=1), timed_out="closed")
        case "child":
            return spawn(fee, state, then="joined")
    return goto("charge")


def charge(state: Purchase, ctx: Context) -> Move:
    """A worker that froze here, and could still commit when it woke, would order a second fee under a new key."""
    reference = f"{state.key} fee"
    with marked("step", reference):
        time.sleep(_SLOW_SECONDS)
    return perform(PAY[state.fee_kind].call(reference=reference, amount=Decimal(1)), then="charged", failed="closed")


def charged(state: Purchase, ctx: Context) -> Move:
    state.receipts.append(ctx.result)
    return goto("closed")


@purchase.step(to=["closed"])
def joined(state: Purchase, ctx: Context) -> Move:
    state.receipts = ctx.result.receipts
    return goto("closed")


@purchase.step(to=["returned"])
def closed(state: Purchase, ctx: Context) -> Move:
    return roll_back(then="returned") if state.is_returned else done()


def finish(state: Purchase, ctx: Context) -> Move:
    return done()


for workflow in (purchase, fee):
    workflow.step(to=["charged", "closed"])(charge)
    workflow.step(to=["closed"])(charged)
purchase.step(name="returned")(finish)
fee.step(name="closed")(finish)
