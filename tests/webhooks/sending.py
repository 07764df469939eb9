"""A sender that signs with the Standard Webhooks library, and a workflow for it to wake."""

import base64
import hashlib
import json
import uuid
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import standardwebhooks
from django.test import Client
from pydantic import BaseModel

from agentflow import Workflow, done, wait_for

SECRET, OTHER_SECRET = ("whsec_" + base64.b64encode(hashlib.sha256(seed).digest()).decode() for seed in (b"1", b"2"))


class Order(BaseModel):
    order: str = ""
    note: str = ""
    amount: Decimal | None = None


class Payment(BaseModel):
    amount: Decimal
    note: str = ""


def define_order(name="order", *, state=Order, payment=Payment, **options):
    """Waits for `paid`, and keeps its fields. Nothing waits for `noted`."""
    workflow = Workflow(name, state=state, start="listen", signals={"paid": payment, "noted": dict}, **options)

    @workflow.step(to=["paid"])
    def listen(state, ctx):
        return wait_for("paid", then="paid", timeout=timedelta(days=1), timed_out="paid")

    @workflow.step()
    def paid(state, ctx):
        state.amount, state.note = ctx.result.amount, ctx.result.note
        return done()

    return workflow


def event(kind, order="A-1", **data):
    return json.dumps({"type": kind, "data": {"order": order, **data}}).encode()


def signed(body, *, id=None, secret=SECRET, age=0):
    id, at = id or f"msg_{uuid.uuid4().hex}", datetime.now(UTC) - timedelta(seconds=age)
    signature = standardwebhooks.Webhook(secret).sign(id, at, body)
    return {"webhook-id": id, "webhook-timestamp": str(int(at.timestamp())), "webhook-signature": signature}


def send(body, *, to="shop", headers=None, method="POST", content_type="application/json", **signing):
    """The answer, with its status and outcome as `said`. Each refusal is held to be a problem."""
    headers = signed(body, **signing) if headers is None else headers
    answer = Client(enforce_csrf_checks=True).generic(method, f"/webhooks/{to}", body, content_type, headers=headers)
    answer.body = json.loads(answer.content)
    if answer.status_code >= 400:
        assert (answer["Content-Type"], answer.body["status"]) == ("application/problem+json", answer.status_code)
    answer.said = f"{answer.status_code} {answer.body.get('outcome', '')}".strip()
    return answer
