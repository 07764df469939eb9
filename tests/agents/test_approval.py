from datetime import timedelta
from decimal import Decimal

import pytest
from django.db import connection

from agentflow import Agent, Check, action, gated
from agentflow.engine.repairs import retrying
from approvals.models import Obligation
from audit.verification import verify
from tests.agents.scripted import NAME, PROMPT, Script, blocks, calls, define_shop, output, transcript
from tests.support.driving import Engine

REJECTED = "A reviewer rejected the call, so it did not run. The reason: Too much."


def reject(engine, obligation, account):
    engine.decide(obligation, account, "reject", comment="Too much.")


def test_the_reviewer_sees_coerced_arguments_and_defaults_and_those_run(engine, cast):
    shop = define_shop(calls("refund", '{"amount": 120.10, "parcels": "5"}'), "Done.")
    run = engine.start(shop.agent, PROMPT)

    shown = engine.pending(run)[0].request["arguments"]
    assert repr(shown) == "{'amount': Decimal('120.10'), 'parcels': 5, 'note': 'Sorry'}"
    assert shop.ran == []
    assert output(engine.approve(run, cast.reviewer)) == "Done."
    assert (shop.ran, shop.script.told) == ([("refund", "120.10", 5, "Sorry")], ["receipt-1"])
    verify()


def test_the_reviewer_sees_the_models_words_the_request_and_the_latest_results(engine):
    gate = {"title": lambda amount: f"Refund {amount}", "evidence": lambda parcels: [Check(f"{parcels} parcel")]}
    shop = define_shop(calls("look_up", order="A-1"), ["It is broken.", calls("refund", amount=120)], gate=gate)
    [obligation] = engine.pending(engine.start(shop.agent, PROMPT))

    assert obligation.title == "Refund 120"
    assert obligation.request["evidence"] == [
        {"block": "check", "text": "1 parcel", "passed": True},
        {"block": "reasoning", "text": "It is broken.", "by": NAME, "confidence": None},
        {"block": "facts", "title": "What the agent was asked", "values": {"Message": PROMPT["prompt"]}},
        {"block": "facts", "title": "What look_up told the agent", "values": {"order": "A-1", "total": "120.00"}},
    ]


def test_titles_in_the_clear_hold_neither_the_prompt_nor_the_arguments(engine):
    run = engine.start(define_shop(calls("refund", amount=120)).agent, PROMPT, key="T-7")
    assert (run.title, engine.pending(run)[0].title) == ("shop T-7", "shop asks to run refund")


def test_a_rejected_call_asked_again_and_again_gets_the_reason_and_is_stopped(engine, cast):
    disguises = [{"amount": 120}, {"amount": "120.00"}, {"amount": 120, "parcels": "1"}, {"amount": 120.0}]
    shop = define_shop(*(calls("refund", each) for each in disguises), "I give up.")
    run = engine.start(shop.agent, PROMPT)
    reject(engine, engine.pending(run)[0], cast.reviewer)
    run = engine.work(run)

    results = [message for message in transcript(run) if message["role"] == "tool"]
    assert [each["outcome"] for each in results] == ["rejected", "repeated", "repeated", "repeated"]
    assert all(each["text"].endswith(REJECTED) for each in results)
    assert (run.status, Obligation.objects.count(), shop.ran) == ("failed", 1, [])
    assert run.ending["message"].startswith("The agent was stopped: it kept asking for refund after a rejection.")

    retrying.retry(run.id, "sample-operator")
    assert output(engine.work(run)) == "I give up."


def test_another_call_after_a_rejection_is_asked_afresh(engine, cast):
    shop = define_shop(calls("refund", amount=120), calls("refund", amount=80), "Done.")
    run = engine.start(shop.agent, PROMPT)
    reject(engine, engine.pending(run)[0], cast.reviewer)
    engine.approve(engine.work(run), cast.reviewer)
    assert shop.ran == [("refund", "80", 1, "Sorry")]


def test_a_repeat_of_an_approved_write_needs_a_new_approval_and_is_marked(engine, cast):
    shop = define_shop(*[["Because.", calls("refund", amount=120)]] * 2, "Done.")
    run = engine.approve(engine.start(shop.agent, PROMPT), cast.reviewer)

    assert (run.status, len(shop.ran)) == ("waiting", 1)
    [warning] = blocks(engine.pending(run)[0], "check")
    assert (warning["text"], warning["passed"]) == ("The agent has already made, or asked for, this very call.", False)
    assert (output(engine.approve(run, cast.reviewer)), len(shop.ran)) == ("Done.", 2)


def test_three_gated_calls_decided_in_reverse_each_get_their_own_answer(engine, cast):
    shop = define_shop([calls("refund", amount=amount) for amount in (60, 60, 70)], "Done.")
    run = engine.start(shop.agent, PROMPT)
    first, second, third = engine.pending(run)

    for obligation in (third, second):
        engine.decide(obligation, cast.reviewer)
        assert (engine.work(run).status, shop.ran) == ("waiting", [])
    engine.decide(first, cast.reviewer)
    engine.work(run)

    assert [call[1] for call in shop.ran] == ["60", "60", "70"]
    assert shop.script.told == ["receipt-1", "receipt-2", "receipt-3"]
    _, asked, answered = shop.script.seen[-1]
    ids = [part.tool_call_id for part in asked.parts]
    assert (len(set(ids)), [part.tool_call_id for part in answered.parts]) == (3, ids)


@pytest.mark.parametrize("rejected", range(3))
def test_with_one_of_three_rejected_the_others_run_and_the_model_gets_three_results(engine, cast, rejected):
    amounts, told = ["60", "60", "70"], ["receipt-1", "receipt-2"]
    shop = define_shop([calls("refund", amount=amount) for amount in amounts], "Done.")
    run = engine.start(shop.agent, PROMPT)
    for index, obligation in reversed(list(enumerate(engine.pending(run)))):
        engine.decide(obligation, cast.reviewer, "reject" if index == rejected else "approve", comment="Too much.")
    engine.work(run)

    del amounts[rejected]
    told.insert(rejected, REJECTED)
    assert ([call[1] for call in shop.ran], shop.script.told) == (amounts, told)


def test_an_invalid_call_between_gated_ones_is_answered_in_its_place(engine, cast):
    shop = define_shop([calls("refund", amount=amount) for amount in (60, "lots", 70)], "Done.")
    run = engine.start(shop.agent, PROMPT)
    engine.approve(engine.approve(run, cast.reviewer), cast.reviewer)
    invalid = "Error: the arguments do not fit. amount: Input should be a valid decimal"
    assert shop.script.told == ["receipt-1", invalid, "receipt-2"]


def test_an_ungated_call_after_a_gated_one_does_not_run_first(engine, cast):
    shop = define_shop([calls("refund", amount=60), calls("look_up", order="A-1"), calls("send_receipt")], "Done.")
    run = engine.start(shop.agent, PROMPT)
    assert shop.ran == []
    engine.approve(run, cast.reviewer)
    assert [call[0] for call in shop.ran] == ["refund", "look_up", "send_receipt"]


def test_an_ungated_write_is_skipped_when_the_gated_call_before_it_was_not_made(engine, cast):
    shop = define_shop([calls("refund", amount=60), calls("send_receipt"), calls("look_up", order="A-1")], "Done.")
    run = engine.start(shop.agent, PROMPT)
    reject(engine, engine.pending(run)[0], cast.reviewer)
    engine.work(run)
    assert shop.ran == [("look_up", "A-1")]
    assert shop.script.told[:2] == [
        REJECTED,
        "Not run, because refund before it was not. Call it again if it still fits.",
    ]


def test_a_gated_call_still_waits_when_it_is_the_last_and_comes_with_the_final_words(engine, cast):
    shop = define_shop([calls("look_up", order="A-1"), calls("refund", amount=60), "All done. Goodbye!"], "Done.")
    run = engine.after(engine.start(shop.agent, PROMPT), days=1)
    assert (run.status, shop.ran, len(shop.script.seen)) == ("waiting", [("look_up", "A-1")], 1)
    assert output(engine.approve(run, cast.reviewer)) == "Done."


def test_a_rejection_and_its_reason_outlive_a_restart(engine, cast):
    run = engine.start(define_shop(calls("refund", amount=120)).agent, PROMPT)
    reject(engine, engine.pending(run)[0], cast.reviewer)
    connection.close()

    restarted = define_shop("I am sorry.")
    assert output(Engine().work(run)) == "I am sorry."
    assert (restarted.script.told, restarted.ran) == ([REJECTED], [])


def test_an_expiry_goes_back_to_the_model(engine):
    shop = define_shop(calls("refund", amount=120), "Done.")
    engine.after(engine.start(shop.agent, PROMPT), days=2)
    assert (shop.script.told, shop.ran) == (["Nobody approved the call in time, so it did not run."], [])


def test_a_lapsed_approval_goes_back_to_the_model(engine, cast):
    shop = define_shop(calls("refund", amount=120), "Done.", gate={"valid_for": timedelta(hours=1)})
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer)
    engine.after(run, hours=1)
    lapsed = "Error: the call did not take effect. The approval lapsed before the call could be made."
    assert (shop.script.told, shop.ran) == ([lapsed], [])


@pytest.mark.parametrize(
    ("when", "amount", "status"),
    [
        (lambda amount: amount >= Decimal(50), "49.99", "completed"),
        (lambda amount: amount >= Decimal(50), "50", "waiting"),
        (lambda amount: None, "1", "waiting"),
    ],
)
def test_when_decides_on_the_validated_arguments(engine, when, amount, status):
    shop = define_shop(calls("refund", amount=amount), "Done.", gate={"when": when})
    assert (engine.start(shop.agent, PROMPT).status, len(shop.ran)) == (status, status == "completed")


def test_a_when_that_raises_runs_nothing(engine):
    shop = define_shop(calls("refund", amount=1), gate={"when": lambda: 1 / 0})
    run = engine.after(engine.after(engine.start(shop.agent, PROMPT), minutes=1), minutes=1)
    assert (run.status, shop.ran) == ("failed", [])


def test_nan_does_not_slip_under_a_threshold(engine):
    @action
    def pay(amount: float): ...

    tool = gated(pay, reviewers="finance", timeout=timedelta(days=1), when=lambda amount: amount >= 50)
    agent = Agent("payer", instructions="", tools=[tool], model=Script(calls("pay", amount="NaN")).model)
    assert len(engine.pending(engine.start(agent, PROMPT))) == 1
