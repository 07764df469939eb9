"""A model that says what a test tells it to, and a shop for it to act on."""

from datetime import timedelta
from decimal import Decimal
from types import SimpleNamespace

from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from agentflow import Agent, NotDone, action, gated, ungated
from agentflow.agents.transcript import SPOKEN
from agentflow.engine import contexts
from audit import codec

NAME = "a scripted model"
PROMPT = {"prompt": "Order A-1 arrived broken."}


def calls(tool, written=None, /, **arguments):
    """Every call has the same id, as with a careless model."""
    return ToolCallPart(tool, arguments if written is None else written, "same-id")


class Script:
    """Each reply is text, a part, a list of those, a response, an exception to raise, or a function that gives one.

    `seen` holds each request's messages.
    """

    def __init__(self, *replies):
        self.replies, self.seen, self.offered = list(replies), [], None
        self.model = FunctionModel(self._respond, model_name=NAME)

    async def _respond(self, messages, info):
        self.seen.append(messages)
        self.offered = info
        reply = self.replies.pop(0)
        reply = reply(messages, info) if callable(reply) else reply
        if isinstance(reply, ModelResponse):
            return reply
        if isinstance(reply, BaseException):
            raise reply
        parts = reply if isinstance(reply, list) else [reply]
        return ModelResponse([TextPart(part) if isinstance(part, str) else part for part in parts])

    @property
    def situation(self):
        return self.offered.instructions.partition("# The situation")[2]

    @property
    def tools(self):
        return [tool.name for tool in (*self.offered.function_tools, *self.offered.output_tools)]

    @property
    def told(self):
        """What the latest request added."""
        return [part.content for part in self.seen[-1][-1].parts]


def define_shop(*replies, gate=None, **options):
    """Gives `.agent`, `.script`, and `.ran`: each call that reached the world."""
    ran, script = [], Script(*replies)

    @action(read_only=True)
    def look_up(order: str) -> dict:
        """Find an order."""
        if order == "none":
            raise NotDone("There is no such order.")
        ran.append(("look_up", order))
        return {"order": order, "total": Decimal("120.00")}

    @action
    def refund(amount: Decimal, parcels: int = 1, note: str = "Sorry") -> str:
        ran.append(("refund", str(amount), parcels, note))
        return f"receipt-{len(ran)}"

    @action
    def send_receipt() -> str:
        ran.append(("send_receipt",))
        return "sent"

    gate = {"reviewers": "finance", "timeout": timedelta(days=2)} | (gate or {})
    tools = [look_up, gated(refund, **gate), ungated(send_receipt)]
    agent = Agent("shop", **{"instructions": "Be fair.", "tools": tools, "model": script.model} | options)
    return SimpleNamespace(agent=agent, script=script, ran=ran)


def stored(run, *roles):
    """By ordinal."""
    messages = {ordinal: codec.decode(each) for ordinal, each in contexts.read(run).items()}
    return {ordinal: each for ordinal, each in messages.items() if each["role"] in roles}


def transcript(run):
    return list(stored(run, *SPOKEN).values())


def outcomes(run):
    return [message["outcome"] for message in stored(run, "tool").values()]


def output(run):
    assert run.status == "completed", run.ending
    return run.read_state().value["output"]


def blocks(obligation, kind):
    return [block for block in obligation.request["evidence"] if block["block"] == kind]
