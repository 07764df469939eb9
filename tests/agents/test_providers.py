import sys

import pytest

from agentflow.engine.repairs import retrying
from tests.agents.provider import chat, error, serving
from tests.agents.scripted import PROMPT, define_shop, output, transcript
from tests.support.waiting import together


@pytest.fixture
def provider(monkeypatch):
    with serving(monkeypatch) as server:
        yield server


@pytest.fixture
def shop():
    return define_shop(model=None)


def test_a_tool_round_trip_through_the_openai_client(engine, provider, shop):
    provider.answers = [chat(None, "look_up", {"order": "A-1"}), chat(None, "send_receipt", {}), chat("Done.")]
    run = engine.start(shop.agent, PROMPT)

    assert (output(run), transcript(run)[1]["by"]) == ("Done.", "sample-1")
    assert run.effects.get(ordinal=1).outcome["result"] == {"model": "sample-1", "input_tokens": 11, "output_tokens": 7}
    request = provider.requests[-1]
    assert [tool["function"]["name"] for tool in request["tools"]] == ["look_up", "refund", "send_receipt"]
    system, user, first, found, second, sent = request["messages"]
    assert (system["content"][:8], user["content"]) == ("Be fair.", PROMPT["prompt"])
    assert found == {"role": "tool", "tool_call_id": "call_a", "content": '{"order": "A-1", "total": "120.00"}'}
    assert (first["tool_calls"][0]["id"], second["tool_calls"][0]["id"]) == ("call_a", "call_2")
    assert (sent["tool_call_id"], sent["content"]) == ("call_2", "sent")


def test_a_round_trip_through_openais_responses_keeps_the_reasoning(engine, provider, shop, monkeypatch):
    def response(*items):
        return 200, {"id": "r", "object": "response", "created_at": 1, "model": "gpt-5-sample", "output": items}, {}

    monkeypatch.setenv("AGENTFLOW_MODEL", "openai:gpt-5-sample")
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
    call = {"type": "function_call", "id": "fc_1", "call_id": "call_a", "name": "send_receipt", "arguments": "{}"}
    text = {"type": "output_text", "text": "Done.", "annotations": []}
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": [text]}
    provider.answers = [response(reasoning, call), response(message)]

    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    _, thought, called, result = provider.requests[-1]["input"]
    assert (thought["encrypted_content"], called["id"]) == ("sealed", "fc_1")
    assert (result["call_id"], result["output"]) == ("call_a", "sent")


def test_a_round_trip_through_the_anthropic_client_keeps_the_signature(engine, provider, shop, monkeypatch):
    def message(stop_reason, *content):
        body = {"id": "m", "type": "message", "role": "assistant", "model": "sample-2", "content": content}
        return 200, body | {"stop_reason": stop_reason, "usage": {"input_tokens": 1, "output_tokens": 1}}, {}

    monkeypatch.setenv("AGENTFLOW_MODEL", "anthropic:sample")
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    call = {"type": "tool_use", "id": "toolu_1", "name": "look_up", "input": {"order": "A-1"}}
    provider.answers = [message("tool_use", thought, call), message("end_turn", {"type": "text", "text": "Done."})]

    assert output(engine.start(shop.agent, PROMPT)) == "Done."
    _, reply, result = provider.requests[-1]["messages"]
    assert (reply["content"], result["content"][0]["tool_use_id"]) == ([thought, call], "toolu_1")


def test_a_rate_limit_makes_one_request_an_attempt_and_is_waited_out(engine, provider, shop):
    provider.answers = [error(429, "rate_limit_exceeded", headers={"Retry-After": "120"})] * 2 + [chat("Done.")]
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, len(provider.requests)) == ("ready", 1)
    assert (engine.after(run, seconds=100).status, len(provider.requests)) == ("ready", 1)
    assert (engine.after(run, seconds=20).status, len(provider.requests)) == ("ready", 2)
    assert output(engine.after(run, seconds=120)) == "Done."
    assert (run.effects.get().attempts, len(provider.requests)) == (3, 3)


@pytest.mark.parametrize("answer", [error(500, "server_error"), error(503, "overloaded"), (200, {"odd": 1}, {})])
def test_a_passing_fault_is_tried_again(engine, provider, shop, answer):
    provider.answers = [answer, chat("Done.")]
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, len(provider.requests)) == ("ready", 1)
    assert output(engine.after(run, seconds=2)) == "Done."


@pytest.mark.parametrize(
    ("answer", "advice"),
    [
        (error(401, "invalid_api_key", "Incorrect API key: a-sample-key"), "Check the worker's API key"),
        (error(404, "model_not_found"), "Check the model's name"),
        (error(429, "insufficient_quota"), "Add credit"),
        (error(400, "context_length_exceeded"), "Choose a model with a longer context"),
    ],
)
def test_a_lasting_refusal_fails_at_once_with_advice_and_a_retry_goes_on(engine, provider, shop, answer, advice):
    provider.answers = [answer, chat("Done.")]
    run = engine.start(shop.agent, PROMPT)
    assert (run.status, len(provider.requests)) == ("failed", 1)
    assert advice in run.ending["message"]
    assert "a-sample-key" not in run.ending["message"]

    retrying.retry(run.id, "sample-operator")
    assert output(engine.work(run)) == "Done."
    assert provider.requests[1] == provider.requests[0]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("", "No model is set. Set AGENTFLOW_MODEL"),
        ("nonsense", "Name it as provider:model, then retry the run. Unknown model: nonsense"),
        ("openai:sample", "OPENAI_API_KEY"),
        ("groq:sample", "The model groq:sample needs a package that the worker lacks."),
    ],
)
def test_a_model_that_cannot_be_made_fails_the_run_with_what_to_do(engine, provider, shop, monkeypatch, model, message):
    monkeypatch.setenv("AGENTFLOW_MODEL", model)
    monkeypatch.delenv("OPENAI_API_KEY")
    monkeypatch.delenv("OPENAI_BASE_URL")
    monkeypatch.setitem(sys.modules, "groq", None)
    monkeypatch.setattr("pydantic_ai.models.ALLOW_MODEL_REQUESTS", False)
    run = engine.start(shop.agent, PROMPT)
    assert run.status == "failed"
    assert message in run.ending["message"]


def test_the_threads_of_a_worker_share_one_client(engine, provider, shop):
    provider.answers = [chat("Done.")] * 4
    runs = [engine.start(shop.agent, PROMPT, work=False) for _ in range(4)]
    finished = together(*(lambda run=run: output(engine.advance(run)) for run in runs))
    assert finished == ["Done."] * 4
