import re
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai.exceptions import ModelContextWindowExceededError
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.usage import RequestUsage

from agentflow import action
from agentflow.agents import compaction, views
from agentflow.engine import contexts, controls, signals
from agentflow.engine.repairs import forks
from agentflow.engine.transition import IllegalTransition, changing
from audit import codec
from audit.states import State
from audit.verification import verify
from tests.agents.long_run import define_long_run, stored_bytes, tokens_sent
from tests.agents.scripted import NAME, PROMPT, calls, define_shop, outcomes, output, stored, transcript

LOOK = calls("look_up", order="A-1")


@pytest.mark.parametrize(
    ("policy", "turns"),
    [
        ("window", 40),
        ("summary", 40),
        pytest.param("window", 500, marks=pytest.mark.thorough),
        pytest.param("summary", 500, marks=pytest.mark.thorough),
    ],
)
def test_the_prompt_stays_within_budget_and_storage_grows_linearly(engine, policy, turns):
    sizes = {}
    long = define_long_run(turns, policy, 2000, lambda turn: sizes.update({turn: stored_bytes()}))
    run = engine.start(long.agent, PROMPT)

    assert (output(run), len(long.noted), bool(long.summaries)) == ("Done.", turns, policy == "summary")
    assert 1000 < max(long.sent) <= 2000
    quarter = turns // 4
    print(f"Largest prompt: {max(long.sent)} tokens. Summaries: {len(long.summaries)}. Bytes stored, by turn: {sizes}")
    assert sizes[4 * quarter] - sizes[3 * quarter] < 1.15 * (sizes[2 * quarter] - sizes[quarter])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(0, 4000), max_size=6), max_size=12), st.integers(1000, 4000), st.integers(0, 900))
def test_a_window_fits_and_never_parts_a_call_from_its_result(turns, budget, fixed):
    listed = [{"role": "user", "text": "é" * 3000}]
    for results in turns:
        written = [{"id": "1", "name": "look_up", "json": "{}"}] * len(results)
        listed += [{"role": "view", "text": ""}, {"role": "assistant", "text": "Hm.", "calls": written}]
        listed += [{"role": "tool", "text": "x" * size} for size in results]
    messages = dict(enumerate(listed, 1))
    layout = compaction.lay_out(messages, [1], None, 1, budget, fixed)

    kept = {at: each for at, each in messages.items() if (at == 1 or at >= layout.first) and each["role"] != "view"}
    assert fixed + sum(views.tokens_of(views.as_shown(*each, layout.longest)) for each in kept.items()) <= budget
    asked = sum(len(each.get("calls", ())) for each in kept.values())
    assert asked == sum(each["role"] == "tool" for each in kept.values())


def test_a_summary_stands_in_for_what_left_the_window_and_carries_the_last_one_on(engine):
    long = define_long_run(20, "summary", 2000)
    run = engine.start(long.agent, PROMPT)
    first, second, *_ = long.summaries
    assert 'Call: note {"number": 1}' in first and "Summary 1" in second and '"number": 1}' not in second
    assert f"Summary {len(long.summaries)}" in long.script.seen[-1][0].parts[1].content
    assert len(stored(run, "summary")) == len(long.summaries)


def test_a_large_result_is_handed_over_as_a_handle_and_can_be_read_whole(engine):
    order, pieces = "".join(f"é{number} " for number in range(400)), []

    def read_on(messages, info):
        text = messages[-1].parts[0].content
        assert tokens_sent(messages, info) <= 3000
        piece, _, note = text.partition("\n[Cut at")
        pieces.append(piece)
        found = re.search(r"handle=(\d+), offset=(\d+)", note)
        assert "read_result" in [tool.name for tool in info.function_tools]
        return calls("read_result", handle=int(found[1]), offset=int(found[2])) if found else "Read."

    @action(read_only=True)
    def export() -> str:
        return order

    shop = define_shop(calls("export"), *[read_on] * 9, tools=[export], context_tokens=3000)
    assert output(engine.start(shop.agent, PROMPT)) == "Read."
    assert ("".join(pieces), len(pieces) > 2) == (order, True)


@pytest.mark.parametrize("handle", [0, -1, 2, 3, 10**30])
def test_a_handle_opens_only_what_was_said_to_the_model(engine, handle):
    shop = define_shop(calls("read_result", handle=handle), "Done.")
    assert outcomes(engine.start(shop.agent, PROMPT)) == ["invalid"]


def test_the_latest_message_from_a_person_outlasts_the_window(engine):
    padded = [["x" * 900, LOOK]] * 8
    shop = define_shop("Which?", *padded, "Done.", conversation=timedelta(days=1), context_tokens=2000)
    run = engine.start(shop.agent, PROMPT)
    signals.send(run.id, "message", "The blue one.", "sample-customer")
    engine.work(run)
    assert [part.content for part in shop.script.seen[-1][0].parts] == [PROMPT["prompt"], "The blue one."]
    assert len(shop.script.seen[-1]) < 16


def test_a_context_that_the_model_finds_too_long_is_shortened(engine):
    padded = [["x" * 900, LOOK]] * 4
    shop = define_shop(*padded, ModelContextWindowExceededError(NAME, "Too long."), "Done.")
    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    assert len(shop.script.seen[-1]) < len(shop.script.seen[-2])


def test_the_budget_follows_a_provider_that_counts_more_tokens(engine):
    counted = []

    def doubling(messages, info):
        counted.append(2 * tokens_sent(messages, info))
        return ModelResponse([TextPart("x" * 600), LOOK], usage=RequestUsage(input_tokens=counted[-1]))

    shop = define_shop(*[doubling] * 12, "Done.", context_tokens=3000)
    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    assert 2000 < max(counted) <= 3000


def test_a_reply_that_is_cut_off_is_never_acted_on(engine):
    half = ModelResponse([calls("send_receipt")], finish_reason="length")
    shop = define_shop(half, LOOK, half, half, half)
    run = engine.start(shop.agent, PROMPT)
    assert (shop.ran, "cut off" in shop.script.told[-1]) == ([("look_up", "A-1")], True)
    assert "it kept giving replies that were cut off" in run.ending["message"]


def test_instructions_that_fill_the_budget_fail_the_run_before_any_call(engine):
    shop = define_shop(instructions="Be fair. " * 400, context_tokens=1000)
    run = engine.start(shop.agent, PROMPT)
    assert ("Raise context_tokens=" in run.ending["message"], shop.script.seen) == (True, [])


def test_requests_asked_together_all_run_although_the_context_is_dropped(engine, cast):
    shop = define_shop([calls("refund", amount=60), calls("refund", amount=70), calls("send_receipt")], "Done.")
    run = engine.start(shop.agent, PROMPT)
    contexts.drop(run.id, "sample-admin")
    for obligation in engine.pending(run):
        engine.decide(obligation, cast.reviewer)
    assert (output(engine.work(run)), [each[1] for each in shop.ran]) == ("Done.", ["60", "70"])
    parts = [part for message in shop.script.seen[-1] for part in message.parts]
    assert not any(isinstance(part, ToolCallPart | ToolReturnPart) for part in parts)
    assert 'refund(amount="70", parcels=1, note="Sorry"), approved: "receipt-2"' in shop.script.situation
    verify()


def test_a_rejection_binds_without_the_context(engine, cast):
    shop = define_shop(calls("refund", amount=60), calls("refund", amount="60.0"), "No refund.")
    run = engine.start(shop.agent, PROMPT)
    controls.pause(run.id, "sample-operator")
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Too much.")
    contexts.drop(run.id, "sample-admin")
    controls.resume(run.id, "sample-operator")
    assert (outcomes(engine.work(run)), "Too much." in shop.script.situation) == (["repeated"], True)


def test_a_model_call_whose_view_was_dropped_is_shown_afresh(engine):
    shop = define_shop(LOOK, TimeoutError(), "Done.")
    run = engine.start(shop.agent, PROMPT)
    with pytest.raises(IllegalTransition, match="This run is ready"):
        contexts.drop(run.id, "sample-admin")
    controls.pause(run.id, "sample-operator")
    contexts.drop(run.id, "sample-admin")
    controls.resume(run.id, "sample-operator")
    assert (output(engine.after(run, minutes=1)), shop.script.told) == ("Done.", [PROMPT["prompt"]])


def test_a_fork_of_a_run_with_a_dropped_context_goes_on(engine, cast):
    shop = define_shop(calls("refund", amount=60), "Done.", "Done again.")
    run = engine.start(shop.agent, PROMPT)
    contexts.drop(run.id, "sample-admin")
    run = engine.approve(run, cast.reviewer)
    seq = max(at for at, kind in enumerate(engine.kinds(run), 1) if kind == "effect.intended")
    assert output(engine.work(forks.fork(run.id, seq, "sample-operator"))) == "Done again."
    assert '"receipt-1"' in shop.script.situation


def test_a_run_that_waits_with_messages_of_format_1_goes_on(engine, cast):
    shop = define_shop(calls("refund", amount=60), "Done.")
    run = engine.start(shop.agent, PROMPT)
    older = [codec.encode({**message, "format": 1}) for message in transcript(run)]
    with changing(run.id) as t:
        run.messages.all().delete()
        contexts.append(t, dict(enumerate(older, 1)))
        t.state = t.run.read_state()
        t.stage_state(State.of({"prompt": PROMPT["prompt"], "output": None, "by": None, "turns": 1, "queued": 0}))
        t.append("state.corrected", data={"fields": []})
    assert (output(engine.approve(run, cast.reviewer)), shop.script.told) == ("Done.", ["receipt-1"])
