"""An agent that refunds some orders in one reply, saves itself, and goes on from what it saved."""

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from agentflow.client.langgraph import gated, resume
from tests.outside.agents import shop


class Scripted(BaseChatModel):
    orders: list[str]
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, **options):
        results = [each.content for each in messages if isinstance(each, ToolMessage)]
        calls = [
            {"name": "refund", "args": shop.arguments(each), "id": f"call_{at}"} for at, each in enumerate(self.orders)
        ]
        reply = AIMessage(" | ".join(results)) if results else AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


def work(folder, orders, **terms):
    config = {"configurable": {"thread_id": folder.name}}
    with SqliteSaver.from_conn_string(str(folder / "threads.sqlite")) as saver:
        tool = gated(shop.refund_into(folder), reviewers="finance", **terms)
        agent = create_agent(Scripted(orders=orders), [tool], checkpointer=saver)
        if not agent.get_state(config).values:
            agent.invoke({"messages": ["Refund them."]}, config)
        (folder / "paused").touch()
        return resume(agent, config)["messages"][-1].content
