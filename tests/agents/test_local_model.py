"""A real small model, served by llama.cpp. It shows that the plumbing works, and nothing of a model's judgement."""

import os
import shutil
import socket
import subprocess
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import httpx
import pytest
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentflow import Agent, action
from agentflow.agents import providers
from tests.support.waiting import until

pytestmark = pytest.mark.thorough

# The model's own template knows no tools. This is the Hermes format, from which llama.cpp derives a grammar,
# with two examples, since a model this small calls nothing without them.
TEMPLATE = """\
<|im_start|>system
{% for message in messages if message.role == "system" %}{{ message.content }}
{% endfor %}{% if not tools %}<|im_end|>
{% else %}You can call these functions:
<tools>{% for tool in tools %}{{ tool | tojson }}{% endfor %}</tools>
To call one, answer <tool_call>{"name": <function-name>, "arguments": <args-json-object>}</tool_call><|im_end|>
{% for city in ["Rome", "Oslo"] %}<|im_start|>user
What is the weather in {{ city }}?<|im_end|>
<|im_start|>assistant
<tool_call>
{"name": "weather", "arguments": {"city": "{{ city }}"}}
</tool_call><|im_end|>
<|im_start|>user
<tool_response>It is raining.</tool_response><|im_end|>
<|im_start|>assistant
It is raining in {{ city }}.<|im_end|>
{% endfor %}{% endif %}
{%- for message in messages if message.role != "system" %}<|im_start|>
{{- "user" if message.role == "tool" else message.role }}
{% if message.role == "tool" %}<tool_response>{{ message.content }}</tool_response>
{%- else %}{{ message.content or "" }}{% endif %}
{%- for call in message.tool_calls or [] %}<tool_call>
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    program, weights = shutil.which("llama-server"), os.environ.get("LLAMA_TEST_MODEL", "")
    if not (program and Path(weights).is_file()):
        pytest.skip("This needs llama-server on the PATH, and LLAMA_TEST_MODEL naming a GGUF of SmolLM2-135M-Instruct.")
    template = tmp_path_factory.mktemp("llama") / "hermes.jinja"
    template.write_text(TEMPLATE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = f"--host 127.0.0.1 --port {port} --alias smol --ctx-size 2048 --parallel 1 --threads 1 --jinja".split()
    with subprocess.Popen([program, "--model", weights, "--chat-template-file", template, *options]) as server:

        def is_up():
            assert server.poll() is None, "llama-server has ended."
            with suppress(httpx.TransportError):
                return httpx.get(f"http://127.0.0.1:{port}/health", trust_env=False).is_success

        try:
            until(is_up, "llama-server to load the model", 120)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.fixture
def model(address, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("AGENTFLOW_PRICES", '{"smol": {"input": 1, "output": 1}}')

    def model(max_tokens=60, **body):
        settings = {"temperature": 0, "parallel_tool_calls": False, "max_tokens": max_tokens, "extra_body": body}
        return OpenAIChatModel("smol", provider=OpenAIProvider(base_url=address, api_key="none"), settings=settings)

    return model


def test_a_real_model_calls_a_tool_and_answers_and_its_tokens_are_in_the_ledger(engine, model):
    asked = []

    @action(read_only=True)
    def weather(city: str) -> str:
        """The weather in a city."""
        asked.append(city)
        return "It is sunny."

    # It is too small to choose when to call, so it is told: first a call, which it writes itself, and then an answer.
    agent = Agent(
        "forecast",
        max_turns=3,
        instructions="Answer in one short sentence.",
        tools=[weather],
        model=lambda: model(tool_choice="none" if asked else "required"),
    )
    run = engine.start(agent, {"prompt": "What is the weather in Paris?"})

    assert (run.status, len(asked)) == ("completed", 1), run.ending
    assert run.read_state().value["output"].strip()
    first, *_, last = costs = list(run.costs.order_by("id"))
    assert (first.model, first.outcome, last.outcome) == ("smol", "done", "done")
    assert last.input_tokens > first.input_tokens > first.output_tokens > 0
    assert last.cache_read_tokens > 0
    assert [each.usd for each in costs] == [Decimal(each.input_tokens + each.output_tokens) / 10**6 for each in costs]


@pytest.mark.parametrize(
    ("prompt", "failure"),
    [("Tell me a long story.", providers.CutOff), ("word " * 3000, providers.TooLong)],
    ids=["cut off", "too long"],
)
def test_a_real_servers_limits_are_recognised(model, prompt, failure):
    with pytest.raises(failure):
        providers.reply(
            model(max_tokens=3), [ModelRequest.user_text_prompt(prompt)], ModelRequestParameters(), prompt_version="1"
        )
