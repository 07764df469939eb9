import subprocess
import sys
from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel
from pydantic_ai.exceptions import ModelRequestRejectedError
from pydantic_ai.messages import ThinkingPart

from agentflow import Agent, DefinitionError, Workflow, action, done, gated, spawn
from agentflow.agents import recording, translating, turns
from agentflow.engine import signals
from agentflow.engine.repairs import retrying
from approvals.models import Obligation
from audit.models import Event
from tests.agents.scripted import NAME, PROMPT, Script, calls, define_shop, output, transcript
from tests.support.driving import Crash

HOUR = timedelta(hours=1)


class Verdict(BaseModel):
    refunded: Decimal


def say(engine, run, payload, signal="message"):
    signals.send(run.id, signal, payload, "sample-customer")
    return engine.advance(run)


def test_messages_are_stored_in_our_format_and_nowhere_else(engine):
    shop = define_shop(["Let me see.", calls("look_up", order="A-1")], "Done.")
    run = engine.start(shop.agent, PROMPT)

    call = {"id": "same-id", "name": "look_up", "arguments": {"order": "A-1"}, "json": '{"order": "A-1"}'}
    assert [{key: value for key, value in each.items() if key != "native"} for each in transcript(run)] == [
        {"format": 2, "role": "user", "text": PROMPT["prompt"]},
        {"format": 2, "role": "assistant", "text": "Let me see.", "by": NAME, "calls": [call]},
        {
            "format": 2,
            "role": "tool",
            "text": '{"order": "A-1", "total": "120.00"}',
            "name": "look_up",
            "outcome": "done",
        },
        {"format": 2, "role": "assistant", "text": "Done.", "by": NAME, "calls": []},
    ]
    events = [event.read(run.cipher) for event in Event.objects.filter(trail=run.id)]
    assert "Let me see" not in repr([(event.data, event.change) for event in events])
    assert list(run.effects.get(ordinal=1).outcome["result"]) == ["model", "input_tokens", "output_tokens"]


def test_the_model_gets_the_instructions_and_each_tools_schema(engine):
    shop = define_shop("Done.")
    engine.start(shop.agent, PROMPT)
    look_up, refund, _ = shop.script.offered.function_tools
    assert shop.script.offered.instructions.startswith("Be fair.\n\n# The situation\n")
    assert look_up.description == "Find an order."
    schema = refund.parameters_json_schema
    assert (list(schema["properties"]), schema["required"]) == (["amount", "parcels", "note"], ["amount"])


@pytest.mark.parametrize(
    ("call", "told"),
    [
        (calls("refund", '{"amount": 12'), "Error: the arguments are not valid JSON. Expecting"),
        (calls("refund", '{"amount": 1, "amount": 900}'), "Error: the arguments are not valid JSON. The key 'amount'"),
        (calls("refund", "[12]"), "Error: the arguments must be a JSON object."),
        (calls("refund", ""), "Error: the arguments do not fit. amount: Field required"),
        (calls("refund", amount=1, idempotency_key="mine"), "Error: the arguments do not fit. idempotency_key: "),
        (calls("refund\x00\ud800"), "Error: there is no tool 'refund\\x00\\ud800'. The tools are: look_up, refund, "),
        (calls("look_up", order="none"), "Error: the call did not take effect. There is no such order."),
    ],
)
def test_a_bad_call_goes_back_to_the_model_and_to_no_reviewer(engine, call, told):
    shop = define_shop(call, "Done.")
    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    assert shop.script.told[0].startswith(told)
    assert (shop.ran, Obligation.objects.count()) == ([], 0)


def test_a_typed_output_is_insisted_on_until_it_is_valid_and_alone(engine):
    shop = define_shop(
        "I am done.",
        calls("final_result", refunded="some"),
        [calls("final_result", refunded=1), calls("look_up", order="A-1")],
        calls("final_result", '{"refunded": 10.10}'),
        output=Verdict,
    )
    run = engine.start(shop.agent, PROMPT)
    assert repr(output(run)) == "{'refunded': Decimal('10.10')}"
    assert [request[-1].parts[0].content for request in shop.script.seen[1:]] == [
        "To finish, call final_result.",
        "Error: the arguments do not fit. refunded: Input should be a valid decimal",
        "Error: call final_result on its own, once you have seen the other calls' results.",
    ]


def test_an_empty_reply_is_no_answer(engine):
    shop = define_shop(" ", "Done.")
    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    assert shop.script.told == [PROMPT["prompt"], "Your reply was empty. Answer in text."]


def test_a_step_can_spawn_an_agent_and_gets_its_typed_output(engine):
    shop = define_shop(calls("final_result", refunded="7.50"), output=Verdict)
    flow = Workflow("parent", state=Verdict, start="delegate")
    flow.step(name="delegate", to="end")(lambda state, ctx: spawn(shop.agent, PROMPT, then="end"))
    flow.step(name="end")(lambda state, ctx: done(f"{ctx.result.output!r} by {ctx.result.by}"))
    assert engine.start(flow, {"refunded": 0}).ending["note"] == f"Verdict(refunded=Decimal('7.50')) by {NAME}"


def test_the_input_cannot_set_the_loops_own_fields(engine):
    shop = define_shop(calls("look_up", order="A-1"), "Done.")
    assert output(engine.start(shop.agent, PROMPT | {"queued": 3, "listening": True, "turns": 99})) == "Done."


def test_an_agent_stops_at_its_limit_of_turns_and_a_retry_gives_it_more(engine):
    shop = define_shop(*[calls("look_up", order="A-1")] * 3, "Done.", max_turns=2)
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, len(shop.script.seen)) == ("failed", 2)
    retrying.retry(run.id, "sample-operator")
    assert output(engine.work(run)) == "Done."


@pytest.mark.parametrize(("module", "step"), [(turns, "call"), (recording, "record")])
def test_a_crash_after_a_reply_repeats_neither_the_model_call_nor_the_tool(engine, monkeypatch, module, step):
    real, crashes = getattr(module, step), [Crash()]

    def crash_once(desk, state, ctx):
        move = real(desk, state, ctx)
        if crashes:
            raise crashes.pop()
        return move

    monkeypatch.setattr(module, step, crash_once)
    shop = define_shop(calls("send_receipt"), "Done.")
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, len(shop.script.seen)) == ("running", 1)

    run = engine.after(run, minutes=1)
    assert (output(run), len(shop.script.seen), shop.ran) == ("Done.", 2, [("send_receipt",)])
    assert [each["role"] for each in transcript(run)] == ["user", "assistant", "tool", "assistant"]


def test_a_retry_after_a_failed_model_call_neither_loses_nor_doubles_a_message(engine):
    shop = define_shop(calls("send_receipt"), ModelRequestRejectedError(NAME, "Not today."), "Done.")
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, run.step) == ("failed", "think")

    retrying.retry(run.id, "sample-operator")
    run = engine.work(run)
    assert [each["text"] for each in transcript(run)] == [PROMPT["prompt"], "", "sent", "Done."]
    assert (output(run), len(shop.ran)) == ("Done.", 1)


def test_a_provider_gets_its_thinking_signature_back(engine):
    thought = ThinkingPart("Hm.", id="t-1", signature="signed", provider_name="sample", provider_details={"a": 1})
    shop = define_shop([thought, calls("send_receipt")], "Done.")
    engine.start(shop.agent, PROMPT)
    assert shop.script.seen[-1][1].parts[0] == thought


def test_a_reply_is_sent_from_our_format_when_pydantic_ai_cannot_read_its_own():
    call = {"id": "", "name": "look_up", "arguments": {}, "json": "{}"}
    stored = [
        {"format": 1, "role": "assistant", "text": "Hm.", "by": NAME, "calls": [call], "native": {"kind": "gone"}},
        {"format": 1, "role": "tool", "text": "half \ud800", "name": "look_up", "outcome": "done"},
    ]
    reply, request = translating.history(stored, "")
    assert (reply.parts[0].content, reply.parts[1].tool_name, reply.parts[1].tool_call_id) == (
        "Hm.",
        "look_up",
        "call_1",
    )
    assert (request.parts[0].content, request.parts[0].tool_call_id) == ("half ?", "call_1")


def test_a_conversation_takes_each_message_ignores_bad_ones_and_ends_on_a_signal(engine):
    shop = define_shop("Which order?", "And why?", "Thank you.", conversation=HOUR, max_turns=1)
    run = engine.start(shop.agent, PROMPT)
    for bad in (None, 7, " ", [], {"text": 1}, {"other": "A-1"}):
        assert say(engine, run, bad).status == "waiting"
    say(engine, run, "A-1")
    say(engine, run, {"text": "It broke."})
    run = say(engine, run, None, "end")

    assert [each["text"] for each in transcript(run)][1:] == [
        "Which order?",
        "A-1",
        "And why?",
        "It broke.",
        "Thank you.",
    ]
    assert (output(run), run.ending["note"]) == ("Thank you.", "The conversation was ended.")


def test_a_message_sent_while_a_call_waits_is_heard_after_it(engine, cast):
    shop = define_shop(calls("refund", amount=60), "Refunded.", "Yes.", conversation=HOUR)
    run = say(engine, engine.start(shop.agent, PROMPT), "Are you there?")
    run = engine.approve(run, cast.reviewer)
    assert [each["text"] for each in transcript(run)][2:] == ["receipt-1", "Refunded.", "Are you there?", "Yes."]


def test_silence_ends_a_conversation_and_the_typed_output_is_still_given(engine):
    shop = define_shop("Which order?", calls("final_result", refunded=0), conversation=HOUR, output=Verdict)
    run = engine.start(shop.agent, PROMPT)
    assert engine.after(run, minutes=59).status == "waiting"
    assert output(engine.after(run, minutes=1)) == {"refunded": 0}
    assert shop.script.told == ["The conversation is over. Call final_result."]


GATE = {"reviewers": "finance", "timeout": HOUR}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            lambda pay: {"tools": [pay]},
            r"'pay' writes, so say whether it needs approval: gated\(pay, .* ungated\(pay\)",
        ),
        (lambda pay: {"tools": [print]}, "must be declared with @action"),
        (lambda pay: {"tools": [gated(pay, **GATE)] * 2}, "already has a tool 'pay'"),
        (lambda pay: {"tools": [gated(pay, **GATE, when=lambda total: True)]}, "when= asks for 'total'"),
        (lambda pay: {"tools": [gated(pay, **GATE, when=False)]}, "when= takes a function"),
        (lambda pay: {"tools": [gated(pay, reviewers=[], timeout=HOUR)]}, "reviewers= must name a group"),
        (lambda pay: {"output": int}, "output= must be a pydantic model"),
        (lambda pay: {"conversation": True}, "conversation= must be a positive timedelta"),
        (lambda pay: {"max_turns": 0}, "max_turns= must be"),
    ],
)
def test_a_mistake_in_a_definition_is_named(options, message):
    @action
    def pay(amount: int): ...

    with pytest.raises(DefinitionError, match=message):
        Agent("mistaken", instructions="", model=Script().model, **options(pay))


def test_defining_agents_loads_neither_pydantic_ai_nor_django(pytestconfig):
    code = (
        "import sys, agentflow.examples.support, agentflow.examples.pay_invoice;"
        "assert not {'pydantic_ai', 'django', 'agentflow.engine'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=pytestconfig.rootpath, check=True)
