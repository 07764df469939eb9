from datetime import timedelta

import pytest

from agentflow import Stage, WorkingDays
from agentflow.workflow.errors import DefinitionError
from tests.agents.scripted import PROMPT, blocks, calls, define_shop, outcomes, output

EDITABLE = {"editable": ["amount"]}


def edited_to_80(engine, cast, *replies, **gate):
    shop = define_shop(*replies, gate=EDITABLE | gate)
    run = engine.start(shop.agent, PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer, arguments={"amount": "80"})
    return shop, engine.work(run)


def test_a_reviewer_edits_100_to_80_and_80_runs_and_the_model_is_told(engine, cast):
    shop, run = edited_to_80(engine, cast, calls("refund", amount=100), "Refunded 80.")
    assert (shop.ran, output(run)) == ([("refund", "80", 1, "Sorry")], "Refunded 80.")
    [told] = shop.script.told
    assert 'A reviewer changed amount from "100" to "80"' in told and "ran as changed. Its result: receipt-1" in told


def test_the_100_again_is_refused_without_asking_anyone_until_the_agent_is_stopped(engine, cast):
    shop, run = edited_to_80(engine, cast, *(calls("refund", amount=each) for each in (100, 100, "100.00", "100")))
    assert outcomes(run) == ["edited", "repeated", "repeated", "repeated"]
    assert (run.status, len(shop.ran), engine.pending(run)) == ("failed", 1, [])


def test_the_80_again_is_marked_as_a_call_that_was_made(engine, cast):
    _, run = edited_to_80(engine, cast, calls("refund", amount=100), calls("refund", amount=80))
    assert "already made" in str(blocks(engine.pending(run)[0], "check"))


def test_a_write_that_was_meant_to_follow_the_100_is_skipped(engine, cast):
    shop, run = edited_to_80(engine, cast, [calls("refund", amount=100), calls("send_receipt")], "Done.")
    assert (outcomes(run), len(shop.ran)) == (["edited", "skipped"], 1)


def test_an_edit_that_is_then_rejected_turns_down_both_amounts(engine, cast):
    shop, run = edited_to_80(engine, cast, *(calls("refund", amount=each) for each in (100, 80, 100)), "No.", quorum=2)
    engine.decide(engine.pending(run)[0], cast.second_reviewer, "reject")
    assert (outcomes(engine.work(run)), shop.ran) == (["rejected", "repeated", "repeated"], [])


def test_a_gate_has_the_terms_of_an_ask(engine, cast):
    hour = timedelta(hours=1)
    plain = {"by_rule": True, "bulk": False, "disclose": True, "remind_after": hour, "escalate_after": 2 * hour}
    staged = {
        "reviewers": None,
        "stages": ["legal", Stage("finance")],
        "timeout": WorkingDays(2),
        "escalate_to": "board",
    }
    shop = define_shop(calls("refund", amount=100), "Done.", gate=plain | staged)
    run = engine.start(shop.agent, PROMPT)
    asked = engine.pending(run)[0].request
    assert ({name: asked[name] for name in plain}, asked["escalate_to"]) == (plain, ["board"])
    assert [engine.approve(run, each).status for each in (cast.outsider, cast.reviewer)] == ["waiting", "completed"]


@pytest.mark.parametrize("gate", [{"editable": ["sum"]}, {"reviewers": None}, {"escalate_after": timedelta(hours=1)}])
def test_a_mistaken_term_shows_at_start_up(gate):
    with pytest.raises(DefinitionError):
        define_shop(gate=gate)
