from decimal import Decimal

import pytest

from agentflow.examples.support import SAMPLE_COMPLAINTS, support
from tests.agents.provider import chat
from tests.agents.scripted import blocks, output, transcript

LARGE, SMALL, UNKNOWN = ({"prompt": complaint} for complaint in SAMPLE_COMPLAINTS)
LABEL = "Scripted sample model, not a real one"


def test_a_large_refund_waits_for_finance_and_is_paid_once(engine, cast, sandbox):
    run = engine.start(support, LARGE)
    [obligation] = engine.pending(run)
    assert (run.title, obligation.title) == ("Complaint about order 1001", "Refund EUR 249.00 on order 1001")
    assert (blocks(obligation, "reasoning")[0]["by"], sandbox.requests()) == (LABEL, [])

    run = engine.approve(run, cast.reviewer)

    [request] = sandbox.requests()
    assert (request.order.amount, request.order.name) == ("249.00", "Sample Customer A")
    assert output(run) == {
        "reply": "I am sorry about order 1001. We have refunded EUR 249.00, as payment pay-000001.",
        "refunded": Decimal("249.00"),
    }
    assert {message["by"] for message in transcript(run) if message["role"] == "assistant"} == {LABEL}


def test_a_reviewer_lowers_a_refund_and_the_customer_is_told_what_was_paid(engine, cast, sandbox):
    run = engine.start(support, LARGE)
    engine.decide(engine.pending(run)[0], cast.reviewer, arguments={"order": "1001", "amount": "80.50"})
    assert output(engine.work(run))["refunded"] == Decimal("80.50")
    assert [payment.amount for payment in sandbox.payments()] == ["80.50"]


def test_a_small_refund_needs_nobody_and_is_not_made_twice(engine, sandbox):
    assert output(engine.start(support, SMALL))["refunded"] == Decimal("18.50")
    assert output(engine.start(support, SMALL)) == {"reply": "Order 1002 has already been refunded.", "refunded": 0}
    assert [payment.amount for payment in sandbox.payments()] == ["18.50"]


def test_a_rejection_pays_nothing_and_the_reply_gives_the_reason(engine, cast, sandbox):
    run = engine.start(support, LARGE)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="We sent a new tank.")
    resolution = output(engine.work(run))
    assert resolution["reply"].endswith("The reason: We sent a new tank.")
    assert (resolution["refunded"], sandbox.requests()) == (0, [])


@pytest.mark.parametrize(
    ("prompt", "reply"),
    [
        (UNKNOWN["prompt"], "I cannot find an order 9999."),
        ("My order #42 is late", "I cannot find an order 42."),
        ("Nothing has worked since 2024!\x00 <b>", "Please write again with your order number"),
    ],
)
def test_without_a_known_order_the_customer_is_told(engine, prompt, reply):
    resolution = output(engine.start(support, {"prompt": prompt}))
    assert reply in resolution["reply"]
    assert resolution["refunded"] == 0


def test_a_configured_model_takes_over_and_cannot_refund_more_than_was_paid(engine, provider, sandbox):
    provider.answers = [
        chat("Have more.", "refund_order", {"order": "1002", "amount": 49}),
        chat(None, "final_result", {"reply": "Sorry.", "refunded": 0}),
    ]
    run = engine.start(support, SMALL)
    assert (output(run)["reply"], sandbox.requests()) == ("Sorry.", [])
    assert provider.requests[-1]["messages"][-1]["content"].endswith("Only 18.50 was paid for order 1002.")
