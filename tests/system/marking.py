"""Workflows that put a marker into every kind of payload, each with the name of its kind."""

from datetime import timedelta

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from agentflow import (
    Agent,
    File,
    Image,
    Namespace,
    NotDone,
    Webhook,
    Workflow,
    action,
    ask,
    credential,
    done,
    fail,
    perform,
    question,
    spawn,
    ungated,
    wait_for,
)
from tests.support.markers import IN_THE_CLEAR, marked


class Case(BaseModel):
    text: str
    file: File | None = None
    heard: list[str] = []


class Answer(BaseModel):
    text: str


@action(once=lambda text, note: note, credentials=["bank"])
def pay_back(text: str, note: str) -> str:
    assert credential("bank") == marked("credential")
    print(IN_THE_CLEAR, flush=True)
    return marked("result")


@action
def refuse(text: str) -> None:
    raise NotDone(marked("refusal"))


@action
def crash(text: str) -> None:
    raise RuntimeError(marked("doubt"))


@action
def send(text: str) -> str:
    return marked("tool-result")


def _raise(state, ctx):
    raise RuntimeError(marked("exception"))


def _model(*replies):
    """It repeats its last reply."""
    left = list(replies)
    return FunctionModel(lambda messages, info: ModelResponse(left.pop(0) if left[1:] else left[0]))


lore = Namespace("lore", readers="case", writers="case", by_meaning=False)
_last = _model([ToolCallPart("set_plan", {"items": []})], [TextPart(marked("output"))])
successor = Agent("successor", instructions="", tools=[ungated(send)], model=_last)
_first = _model(
    [TextPart(marked("reasoning")), ToolCallPart("send", {"text": marked("tool-call")})],
    [ToolCallPart("hand_off", {"to": "successor", "reason": marked("handoff")})],
)
agent = Agent("first", instructions="", tools=[ungated(send)], model=_first, handoffs=[successor])

giving_up, raising, doubting = (Workflow(name, state=Case, start="go") for name in ("giving-up", "raising", "doubting"))
giving_up.step(name="go")(lambda state, ctx: fail(marked("failure")))
raising.step(name="go")(_raise)
doubting.step(name="go", to="end")(lambda state, ctx: perform(crash.call(text=state.text), then="end"))
doubting.step(name="end")(lambda state, ctx: done())

_ASKING = {"title": "A sample request", "reviewers": "finance", "timeout": timedelta(days=2)}
_MOVES = [
    lambda state, then: perform(lore.remember.call(marked("memory")), then=then),
    lambda state, then: perform(lore.recall.call(marked("query")), then=then),
    lambda state, then: perform(refuse.call(text=state.text), then=then, failed=then),
    lambda state, then: wait_for("go", then=then),
    lambda state, then: wait_for("delivered", then=then),
    lambda state, then: question(Answer, **_ASKING, then=then, timed_out=then),
    lambda state, then: ask(
        pay_back.call(text=marked("argument"), note=marked("business-key")),
        **_ASKING,
        evidence=[Image(marked("evidence"), state.file)],
        editable=["text"],
        disclose=True,
        **dict.fromkeys(["approved", "rejected", "timed_out"], then),
    ),
    lambda state, then: spawn(agent, {"prompt": marked("prompt")}, then=then),
    lambda state, then: spawn(giving_up, {"text": marked("child")}, then=then, failed=then),
]


def _step(at):
    def step(state, ctx):
        state.heard.append(f"{marked('state')} {ctx.result} {ctx.error}")
        return _MOVES[at](state, f"step{at + 1}")

    return step


case = Workflow("case", state=Case, start="step0", title=lambda state: IN_THE_CLEAR, credentials=["bank"])
for _at in range(len(_MOVES)):
    case.step(name=f"step{_at}", to=f"step{_at + 1}")(_step(_at))
case.step(name=f"step{len(_MOVES)}")(lambda state, ctx: done(marked("ending")))
Webhook("shop", case, secret_env="SHOP_SECRET", key="order", signals=["delivered"])
