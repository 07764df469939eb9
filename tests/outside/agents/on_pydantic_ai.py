"""An agent that refunds some orders in one reply, saves itself, and goes on from what it saved."""

from pydantic import TypeAdapter
from pydantic_ai import Agent, DeferredToolRequests, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from agentflow.client.pydantic_ai import gated, reviewed
from tests.outside.agents import shop

Saved = TypeAdapter(tuple[list[ModelMessage], DeferredToolRequests])


def agent_for(folder, orders, **terms):
    def reply(messages, info):
        if results := [str(each.content) for each in messages[-1].parts if isinstance(each, ToolReturnPart)]:
            return ModelResponse([TextPart(" | ".join(results))])
        return ModelResponse(
            [ToolCallPart("refund", shop.arguments(each), f"call_{at}") for at, each in enumerate(orders)]
        )

    tools = gated(shop.refund_into(folder), reviewers="finance", **terms)
    return Agent(FunctionModel(reply), toolsets=[tools], output_type=[str, DeferredToolRequests])


def work(folder, orders, **terms):
    agent, saved = agent_for(folder, orders, **terms), folder / "saved.json"
    if not saved.exists():
        result = agent.run_sync("Refund them.")
        saved.write_bytes(Saved.dump_json((result.all_messages(), result.output)))
    (folder / "paused").touch()
    messages, requests = Saved.validate_json(saved.read_bytes())
    return agent.run_sync(message_history=messages, deferred_tool_results=reviewed(requests)).output
