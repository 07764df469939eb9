"""Replies that a careless model writes, and the requests that must still be fit to send after them."""

import re
from typing import Annotated

import pytest
from pydantic import BaseModel, BeforeValidator
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.usage import RequestUsage

from agentflow import Agent, AgentStep, DefinitionError, NotDone, action, gated, ungated
from agentflow.engine import contexts
from agentflow.engine.repairs import retrying
from audit import codec
from tests.agents.scripted import PROMPT, Script, calls, define_shop, outcomes, output
from tests.agents.test_contracts import agent
from tests.agents.test_handoffs import FINANCE, PAY, SEND, define_books

ODD = [
    "\0",
    "\ud800",
    " ",
    "[1]",
    '{"": ""}',
    '{"question": " "}',
    '{"question": "\\ud800\\u0000", "confirm": {"note": {"$decimal": [], "": 1e999}}}',
    '{"items": [{"what": "\\u0000", "tool": "", "arguments": {"$map": 1e-999999}}]}',
    '{"handle": 1' + "0" * 5000 + "}",
    '{"handle": 1, "offset": 1' + "0" * 400 + "}",
    '{"amount": 1e999999999, "note": "\\ud800"}',
    *('{"a":' * depth + "1" + "}" * depth for depth in (codec.MAX_DEPTH - 3, codec.MAX_DEPTH - 1, 5000)),
]


@pytest.mark.parametrize("written", ODD, ids=range(len(ODD)))
def test_no_reply_breaks_a_step_or_the_next_request(engine, written):
    names = ("ask_person", "set_plan", "read_result", "refund", written[:80])
    parts = [TextPart(written[:80]), *(calls(name, written) for name in names)]
    reply = ModelResponse(parts, usage=RequestUsage(input_tokens=1, output_tokens=1))
    options = {"planning": True, "questions": FINANCE, "choices": ["note"]}
    shop = define_shop(reply, calls("refund", amount=1), "End.", **options)
    run = engine.start(shop.agent, PROMPT)
    for _ in range(3):
        run = engine.after(run, days=2) if engine.pending(run) else run
    assert (output(run), len(outcomes(run))) == ("End.", 6)
    for part in shop.script.seen[-1][1].parts:
        if isinstance(part, ToolCallPart):
            assert re.fullmatch(r"[\w-]{1,64}", part.tool_name, re.ASCII)
            assert isinstance(part.args_as_dict(), dict)
            part.args_as_json_str().encode()
        else:
            assert part.content.encode().strip()


def test_a_validator_that_chokes_on_what_a_model_wrote_makes_the_call_invalid(engine):
    class Sum(BaseModel):
        amount: Annotated[str, BeforeValidator(lambda text: text.replace(",", ""))]

    @action(read_only=True)
    def convert(given: Sum) -> None: ...

    replies = calls("convert", given={"amount": 5}), calls("final_result", amount=5), calls("final_result", amount="5")
    assert outcomes(engine.start(agent("clerk", [convert], *replies, output=Sum), PROMPT)) == [
        "invalid",
        "invalid",
        "done",
    ]


def test_a_request_with_calls_in_it_offers_a_tool(engine):
    books, script = define_books(), Script(PAY, "Paid.")
    steps = {"paying": AgentStep(tools=[ungated(books.pay, then="paid")]), "paid": AgentStep()}
    engine.start(Agent("clerk", instructions="", steps=steps, model=script.model), PROMPT)
    assert script.tools == ["read_result"]


def test_an_authors_own_read_result_is_offered(engine):
    @action(read_only=True)
    def read_result(test: str) -> str:
        return "negative"

    script = Script("End.")
    engine.start(Agent("lab", instructions="", tools=[read_result], model=script.model), PROMPT)
    assert script.tools == ["read_result"]


def test_a_sub_agent_cannot_have_the_name_of_one_of_the_loops_tools():
    with pytest.raises(DefinitionError, match="already has a tool 'ask_person'"):
        agent("lead", [agent("ask_person", [])])


def test_a_write_after_an_edited_call_is_skipped_in_the_next_step_too(engine, cast):
    books = define_books()
    paying = gated(books.pay, **FINANCE.terms, editable=["amount"], then="sending")
    steps = {"paying": AgentStep(tools=[paying]), "sending": AgentStep(tools=[ungated(books.send_receipt)])}
    run = engine.start(agent("clerk", [], [PAY, SEND], "End.", steps=steps), PROMPT)
    [asked] = engine.pending(run)
    engine.decide(asked, cast.reviewer, "approve", arguments=asked.request["arguments"] | {"amount": "80"})
    assert outcomes(engine.work(run)) == ["edited", "skipped"]


def test_a_write_does_not_run_before_the_model_has_read_the_answer_to_its_question(engine, cast):
    books = define_books()
    clerk = agent("clerk", books.tools, [calls("ask_person", question="Pay?"), PAY], "End.", questions=FINANCE)
    run = engine.start(clerk, PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer, "answer", answer={"answer": "No!"})
    assert (outcomes(engine.work(run)), books.ran) == (["done", "skipped"], [])


def test_a_write_after_a_sub_agent_that_failed_is_skipped(engine):
    books, helper = define_books(), agent("helper", [], " ", max_turns=1)
    run = engine.start(agent("lead", [*books.tools, helper], [calls("helper", prompt="Pay."), SEND], "End."), PROMPT)
    assert outcomes(run) == ["failed", "skipped"]


def test_a_rejected_read_is_not_asked_again(engine, cast):
    @action(read_only=True)
    def salary() -> int:
        return 1

    run = engine.start(agent("clerk", [gated(salary, **FINANCE.terms)], *[calls("salary")] * 2, "End."), PROMPT)
    engine.decide(engine.pending(run)[0], cast.reviewer, "reject", comment="Private.")
    assert outcomes(engine.work(run)) == ["rejected", "repeated"]


def test_the_refusals_of_one_reply_are_one_try(engine):
    clerk = agent("clerk", define_books().tools, [PAY] * 3, "End.")
    run = engine.start(clerk, PROMPT | {"accepted": {"invoice": "INV-43"}})
    assert (outcomes(run), output(run)) == (["refused"] * 3, "End.")


def test_a_retry_after_a_dropped_context_shows_the_prompt_once(engine, cast):
    shop = define_shop(calls("refund", amount=5), NotDone("No credit."), "End.")
    run = engine.start(shop.agent, PROMPT)
    contexts.drop(run.id, "sample-admin")
    assert engine.approve(run, cast.reviewer).status == "failed"
    retrying.retry(run.id, "sample-operator")
    assert (output(engine.work(run)), shop.script.told.count(PROMPT["prompt"])) == ("End.", 1)


def test_a_providers_fixed_overhead_on_a_short_prompt_does_not_shrink_the_budget_for_good(engine):
    def counted(part):
        def reply(messages, info):
            size = sum(len(str(getattr(p, "content", ""))) for each in messages for p in each.parts)
            return ModelResponse([part], usage=RequestUsage(input_tokens=1500 + size // 4))

        return reply

    shop = define_shop(
        *[counted(calls("look_up", order="x" * 300))] * 12, counted(TextPart("End.")), context_tokens=8000
    )
    assert output(engine.start(shop.agent, PROMPT)) == "End."
    assert len(shop.script.seen[-1]) == 25


def test_a_reply_that_the_provider_ended_with_an_error_is_not_taken_for_the_answer(engine):
    shop = define_shop(ModelResponse([TextPart("We will ref")], finish_reason="error"), "Done.")
    shop.agent.fallbacks = (shop.script.model,)
    run = engine.start(shop.agent, PROMPT)
    assert output(run) == "Done."
    assert list(run.costs.order_by("id").values_list("outcome", flat=True)) == ["failed", "done"]
