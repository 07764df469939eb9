"""The real clients against a local server: what each answer and each failure costs, and what follows from it."""

import json
import socket
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import format_datetime
from types import SimpleNamespace
from unittest import mock

import anthropic.types
import openai.types.chat
import openai.types.responses
import pytest
from pydantic_ai.messages import ModelRequest
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from agentflow import Budget, NotDone, TryAgain
from agentflow.agents import providers
from agentflow.engine.costs import spending
from agentflow.workflow import scope
from tests.agents.provider import HANG_UP, SILENCE, anthropic_error, chat, error, message, response, serving
from tests.agents.scripted import PROMPT, define_shop, output
from tests.support.driving import Crash
from tests.support.paying import lines

CHAT, RESPONSES, MESSAGES = "openai-chat:sample", "openai:sample", "anthropic:sample"
TOKENS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
PRICES = {"sample-1": {"input": "1", "output": "2"}, "sample-2": {"input": "10", "output": "20"}}

CACHED_CHAT = chat(
    "Done.",
    model="gpt-4o-2024-08-06",
    usage={
        "prompt_tokens": 3000,
        "completion_tokens": 100,
        "total_tokens": 3100,
        "prompt_tokens_details": {"cached_tokens": 2000},
    },
)
CACHED_RESPONSE = response(
    "Done.",
    model="gpt-4o-2024-08-06",
    usage={
        "input_tokens": 3000,
        "output_tokens": 100,
        "total_tokens": 3100,
        "input_tokens_details": {"cached_tokens": 2000, "cache_write_tokens": 0},
        "output_tokens_details": {"reasoning_tokens": 0},
    },
)
# Anthropic counts cached tokens beside the input, and OpenAI within it.
CACHED_MESSAGE = message(
    "Done.",
    model="claude-sonnet-4-5-20250929",
    usage={
        "input_tokens": 600,
        "cache_read_input_tokens": 2000,
        "cache_creation_input_tokens": 400,
        "output_tokens": 100,
    },
)


@pytest.fixture
def provider(monkeypatch):
    monkeypatch.setenv("AGENTFLOW_PRICES", json.dumps(PRICES))
    with serving(monkeypatch) as server:
        yield server


@pytest.fixture
def ask(provider):
    """One attempt, with no engine. Gives the model's name or the error, and the charges."""

    def ask(choice, *answers):
        provider.answers, charges = list(answers), []
        lent = scope.current.set(SimpleNamespace(add_charge=charges.append))
        try:
            history = [ModelRequest.user_text_prompt("Hello.")]
            return providers.reply(choice, history, ModelRequestParameters(), prompt_version="1")[1], charges
        except NotDone as failure:
            return failure, charges
        finally:
            scope.current.reset(lent)
            assert (provider.answers, len(provider.requests)) == ([], len(answers))

    return ask


@pytest.mark.parametrize(
    ("answer", "sdk_type"),
    [
        (CACHED_CHAT, openai.types.chat.ChatCompletion),
        (CACHED_RESPONSE, openai.types.responses.Response),
        (CACHED_MESSAGE, anthropic.types.Message),
        (anthropic_error(529, "overloaded_error"), anthropic.types.ErrorResponse),
    ],
)
def test_the_servers_answers_are_what_the_sdks_say_that_the_providers_send(answer, sdk_type):
    sent = answer[1]
    read = sdk_type.model_validate(sent)
    assert read.model_dump(exclude_unset=True) == sent
    assert not read.model_extra
    assert "usage" not in sent or not read.usage.model_extra


@pytest.mark.parametrize(
    ("model", "answer", "written", "usd"),
    [
        # For a million tokens: 1,000 at $2.50, 2,000 at $1.25 and 100 at $10.
        (CHAT, CACHED_CHAT, 0, "0.006"),
        (RESPONSES, CACHED_RESPONSE, 0, "0.006"),
        # 600 at $3, 2,000 at $0.30, 400 at $3.75 and 100 at $15.
        (MESSAGES, CACHED_MESSAGE, 400, "0.0054"),
    ],
)
def test_a_reply_is_in_the_ledger_with_its_cache_use_at_the_listed_price(engine, provider, model, answer, written, usd):
    provider.answers = [answer]
    run = engine.start(define_shop(model=model).agent, PROMPT)
    line = run.costs.get()
    assert (output(run), line.model, line.usd, line.outcome) == ("Done.", answer[1]["model"], Decimal(usd), "done")
    assert [getattr(line, name) for name in TOKENS] == [3000, 2000, written, 100]
    assert line.prompt_version
    assert line.latency_ms is not None


def test_an_installations_own_price_goes_first_and_a_line_keeps_the_price_of_its_day(engine, provider, monkeypatch):
    agent, provider.answers = define_shop(model=MESSAGES).agent, [CACHED_MESSAGE] * 2
    monkeypatch.setenv("AGENTFLOW_PRICES", '{"sample": {"input": "1", "output": "10", "cache_read": 0.1}}')
    first = engine.start(agent, PROMPT)
    monkeypatch.setenv("AGENTFLOW_PRICES", '{"sample": {"input": 0, "output": 0}}')
    second = engine.start(agent, PROMPT)
    assert (first.costs.get().usd, second.costs.get().usd) == (Decimal("0.0022"), 0)


@pytest.mark.parametrize("written", ["cheap", '{"sample": {"input": 1}}', '{"sample": {"input": -1, "output": 1}}'])
def test_a_mistake_in_the_prices_is_found_before_any_request(ask, monkeypatch, written):
    monkeypatch.setenv("AGENTFLOW_PRICES", written)
    failure, charges = ask([CHAT, MESSAGES])
    assert (type(failure), str(failure).count("AGENTFLOW_PRICES must be JSON"), charges) == (NotDone, 1, [])


@pytest.mark.parametrize(
    ("changes", "tokens"),
    [
        ({"model": "unheard-of"}, 11),
        ({"usage": None}, None),
        ({"usage": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}}, None),
        ({"usage": {"prompt_tokens": 10**30, "completion_tokens": 1, "total_tokens": 1}}, None),
        ({"model": "odd\x00" * 999}, 11),
    ],
)
def test_an_unknown_price_or_count_is_unknown_and_the_reply_is_used(engine, provider, changes, tokens):
    provider.answers = [chat("Done.", **changes)]
    run = engine.start(define_shop(model=CHAT).agent, PROMPT)
    assert (output(run), lines(run, "usd", "input_tokens")) == ("Done.", [(None, tokens)])


@pytest.mark.parametrize("name", [None, 7])
def test_a_reply_that_names_no_model_is_used_and_is_put_down_to_the_one_asked_for(engine, provider, name):
    provider.answers = [message("Done.", model=name)]
    run = engine.start(define_shop(model=MESSAGES).agent, PROMPT)
    assert (lines(run, "model", "outcome", "input_tokens"), output(run)) == ([("sample", "done", 11)], "Done.")


@pytest.mark.parametrize("model", [CHAT, MESSAGES])
@pytest.mark.parametrize("status", [400, 413, 500])
def test_no_error_quotes_the_providers_key(ask, model, status):
    failure, _ = ask(model, error(status, "odd", "A gateway says no to a-sample-key."))
    assert "A gateway says no to [credential]." in str(failure)


def test_no_error_quotes_a_key_that_was_given_in_code(ask):
    model = OpenAIChatModel("sample", provider=OpenAIProvider(api_key="a-key-in-code"))
    assert "No to [credential]." in str(ask(model, error(400, "odd", "No to a-key-in-code."))[0])


@pytest.mark.parametrize(
    ("model", "answer", "meaning", "usd"),
    [
        (CHAT, error(429, "rate_limit_exceeded"), TryAgain, 0),
        (CHAT, error(429, "insufficient_quota"), NotDone, 0),
        (CHAT, error(500, "server_error"), TryAgain, 0),
        (CHAT, (502, b"<html>Bad Gateway</html>", {"Content-Type": "text/html"}), TryAgain, None),
        (CHAT, error(400, "context_length_exceeded"), providers.TooLong, 0),
        (CHAT, (400, {"error": {"code": 400, "type": "exceed_context_size_error"}}, {}), providers.TooLong, 0),
        (RESPONSES, error(400, "context_length_exceeded"), providers.TooLong, 0),
        (CHAT, chat("Half a", finish_reason="length"), providers.CutOff, Decimal("0.000025")),
        (
            RESPONSES,
            response("Half a", status="incomplete", incomplete_details={"reason": "max_output_tokens"}),
            providers.CutOff,
            None,
        ),
        (CHAT, chat("", finish_reason="content_filter"), NotDone, Decimal("0.000025")),
        (MESSAGES, anthropic_error(429, "rate_limit_error"), TryAgain, 0),
        (MESSAGES, anthropic_error(500, "api_error"), TryAgain, 0),
        (MESSAGES, anthropic_error(504, "timeout_error"), TryAgain, None),
        (MESSAGES, anthropic_error(529, "overloaded_error"), TryAgain, 0),
        (MESSAGES, anthropic_error(401, "authentication_error"), NotDone, 0),
        (MESSAGES, anthropic_error(402, "billing_error"), NotDone, 0),
        (MESSAGES, anthropic_error(404, "not_found_error"), NotDone, 0),
        (MESSAGES, anthropic_error(413, "request_too_large"), providers.TooLong, 0),
        (
            MESSAGES,
            anthropic_error(400, "invalid_request_error", "prompt is too long: 200251 tokens > 200000 maximum"),
            providers.TooLong,
            0,
        ),
        (MESSAGES, message("Half a", stop_reason="max_tokens"), providers.CutOff, Decimal("0.00025")),
        (MESSAGES, message("", stop_reason="refusal"), NotDone, Decimal("0.00025")),
    ],
)
def test_what_each_failure_means_and_costs(ask, model, answer, meaning, usd):
    failure, [charge] = ask(model, answer)
    for kind in (NotDone, TryAgain, providers.TooLong, providers.CutOff):
        assert isinstance(failure, kind) == issubclass(meaning, kind), failure
    assert charge.usd == usd
    assert charge.outcome == ("cut_off" if answer[0] == 200 else "failed")


@pytest.mark.parametrize("model", [CHAT, RESPONSES, MESSAGES])
@pytest.mark.parametrize(
    "answer",
    [
        HANG_UP,
        (200, b'{"id": "c", "choi', {}),
        (200, b"{}", {"Content-Length": 99}),
        (200, b"<html>Sign in</html>", {"Content-Type": "text/html"}),
        (200, {"odd": 1}, {}),
        (200, [], {}),
    ],
)
def test_a_malformed_answer_is_tried_again_and_its_cost_is_unknown(ask, model, answer):
    failure, [charge] = ask(model, answer)
    assert (type(failure), charge.outcome, charge.usd) == (TryAgain, "failed", None)


@pytest.mark.parametrize("model", [CHAT, MESSAGES])
def test_a_request_that_times_out_is_dropped_and_its_cost_is_unknown(ask, provider, monkeypatch, model):
    # Once the server has the request, so that how fast the client is does not matter.
    def time_out_on_arrival(seconds, timeout=providers.asyncio.timeout):
        limit, loop = timeout(seconds), providers.asyncio.get_running_loop()

        def look():
            limit.reschedule(0) if provider.requests else loop.call_later(0.01, look)

        loop.call_soon(look)
        return limit

    monkeypatch.setattr(
        providers, "asyncio", SimpleNamespace(**vars(providers.asyncio) | {"timeout": time_out_on_arrival})
    )
    failure, [charge] = ask(model, SILENCE)
    assert (type(failure), str(failure), charge.usd) == (TryAgain, "sample did not answer. It took too long.", None)


def test_a_request_that_could_not_be_sent_costs_nothing(ask, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{deaf.getsockname()[1]}")
        failure, [charge] = ask(CHAT)
    assert (type(failure), charge.usd) == (TryAgain, 0)


@pytest.mark.parametrize("as_date", [False, True])
def test_anthropics_retry_after_is_waited_out_as_a_row(engine, provider, as_date):
    after = format_datetime(datetime.now(UTC) + timedelta(hours=2), usegmt=True) if as_date else "7200"
    provider.answers = [anthropic_error(429, "rate_limit_error", headers={"retry-after": after}), message("Done.")]
    run = engine.start(define_shop(model=MESSAGES).agent, PROMPT)
    assert (engine.after(run, hours=1).status, run.lease_until, len(provider.requests)) == ("ready", None, 1)
    assert output(engine.after(run, hours=1)) == "Done."
    assert lines(run) == [(1, "failed", 0), (2, "done", Decimal("0.00025"))]


@pytest.mark.parametrize(
    "failure", [error(429, "rate_limit_exceeded"), error(503, "overloaded"), error(401, "invalid_api_key"), HANG_UP]
)
def test_a_fallback_answers_when_the_model_does_not(ask, failure):
    by, charges = ask([CHAT, MESSAGES], failure, message("Done."))
    assert (by, [(each.model, each.outcome) for each in charges]) == (
        "sample-2",
        [("sample", "failed"), ("sample-2", "")],
    )


@pytest.mark.parametrize(
    "answer",
    [
        chat("Done."),
        error(400, "context_length_exceeded"),
        *(chat("", finish_reason=why) for why in ("length", "content_filter")),
    ],
)
def test_a_fallback_is_not_asked_when_the_model_has_answered(ask, answer):
    assert len(ask([CHAT, MESSAGES], answer)[1]) == 1


def test_when_all_fail_the_longest_wait_is_kept_and_a_lasting_refusal_does_not_end_the_run(ask):
    limited = [error(429, "rate_limit_exceeded", headers={"Retry-After": seconds}) for seconds in ("5", "60")]
    failure, charges = ask([CHAT, MESSAGES, RESPONSES], limited[0], anthropic_error(402, "billing_error"), limited[1])
    assert (type(failure), failure.after, len(charges)) == (TryAgain, timedelta(seconds=60), 3)
    assert "Add credit" in str(failure)


def test_a_fallback_that_cannot_be_made_is_found_before_it_is_needed(ask):
    assert "Unknown model: nonsense" in str(ask([CHAT, "nonsense"])[0])


def test_an_agents_fallback_takes_over_one_turn_with_the_history_so_far(engine, provider):
    shop = define_shop(model=CHAT, fallback=MESSAGES)
    provider.answers = [chat(None, "look_up", {"order": "A-1"}), error(503, "overloaded"), message("Done.")]
    run = engine.start(shop.agent, PROMPT)
    assert (output(run), run.read_state().value["by"]) == ("Done.", "sample-2")
    assert lines(run, "model", "outcome") == [("sample-1", "done"), ("sample", "failed"), ("sample-2", "done")]
    assert "120.00" in str(provider.requests[-1]["messages"])


def test_a_reply_that_was_cut_off_is_paid_for_and_counts_as_lost(engine, provider):
    provider.answers = [chat("Half a", finish_reason="length"), chat("Done.")]
    run = engine.start(define_shop(model=CHAT).agent, PROMPT)
    assert (output(run), lines(run, "outcome")) == ("Done.", [("cut_off",), ("done",)])
    assert spending.total(spending.wasted(run.costs.all())).usd == Decimal("0.000025")


def test_an_agent_at_its_budget_asks_a_person_before_it_asks_the_model(engine, provider, cast):
    shop = define_shop(model=CHAT, budget=Budget(tokens=18, reviewers="finance"))
    provider.answers = [chat(None, "look_up", {"order": "A-1"}), chat("Done.")]
    run = engine.start(shop.agent, PROMPT)
    assert (run.stand, len(provider.requests)) == ("budget", 1)
    assert output(engine.approve(run, cast.reviewer)) == "Done."


def test_a_model_call_whose_worker_died_is_of_unknown_cost(engine, provider, monkeypatch):
    provider.answers = [chat("Lost."), chat("Done.")]
    with monkeypatch.context() as patch:
        patch.setattr("agentflow.agents.translating.store", mock.Mock(side_effect=Crash))
        run = engine.start(define_shop(model=CHAT).agent, PROMPT)
    run = engine.after(engine.after(run, minutes=1), minutes=1)
    assert (output(run), lines(run)) == ("Done.", [(1, "lost", None), (2, "done", Decimal("0.000025"))])
