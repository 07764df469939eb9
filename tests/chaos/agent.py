"""The agent that the faults fall on. Its model is slow, bills each call as it begins, and never repeats a reply."""

import asyncio
import re
import secrets

from agentflow import Agent, action
from tests.chaos import bills
from tests.chaos.marks import marked
from tests.chaos.plan import MODEL_CALLS

_SLOW_SECONDS = 0.6


def define():
    @action(read_only=True)
    def look_up(reply: str) -> str:
        return "Nothing yet."

    Agent("errand", instructions="Look things up.", tools=[look_up], model=_model)


def _model():
    # Imported late, so that a chaos run without agents does not pay for it at each restart.
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.usage import RequestUsage

    async def respond(messages, info):
        calls = [part for message in messages for part in message.parts if isinstance(part, ToolCallPart)]
        shown = tuple(call.args_as_dict()["reply"] for call in calls)
        bill = bills.Bill(re.search(r"errand-\d+", str(messages))[0], secrets.token_hex(8), shown)
        bills.write(bill)
        with marked("model", f"{bill.key} {bill.id}"):
            await asyncio.sleep(_SLOW_SECONDS)
        is_last = bill.turn + 1 == MODEL_CALLS
        part = TextPart(" ".join([*shown, bill.id])) if is_last else ToolCallPart("look_up", {"reply": bill.id})
        return ModelResponse([part], usage=RequestUsage(input_tokens=bills.TOKENS, output_tokens=1))

    return FunctionModel(respond, model_name=bills.MODEL)
