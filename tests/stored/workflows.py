"""A run for each way of waiting, on the public names alone. Each call leaves a line in the file STORED_CALLS."""

import os
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.models.function import FunctionModel

from agentflow import (
    Agent,
    Budget,
    Facts,
    File,
    Limit,
    Sensitive,
    Undo,
    Workflow,
    action,
    ask,
    done,
    fail,
    gated,
    goto,
    perform,
    question,
    release,
    report_cost,
    sleep,
    spawn,
    wait_for,
)

CENTURY = timedelta(days=36_500)
trouble: dict[str, BaseException] = {}
"""By name, what a call or a step raises. It is filled only while a home is made."""


class Case(BaseModel):
    name: str
    way: str = "call"
    amount: Decimal = Decimal("10.10")
    due: date = date(2030, 1, 31)
    account: Sensitive[str] = "DE89 3704 0044 0532 0130 00"
    letter: File | None = None


class Answer(BaseModel):
    text: str


def _make(name, what):
    if name in trouble:
        raise trouble[name]
    with Path(os.environ["STORED_CALLS"]).open("a") as calls:
        calls.write(f"{name} {what}\n")
    return f"receipt for {name}"


@action
def take_back(name: str) -> str:
    return _make(f"{name}-undone", "-")


@action(undo=Undo(take_back, reviewers="finance", timeout=CENTURY), once=lambda name: name.removesuffix("-twin"))
def pay(name: str, amount: Decimal) -> str:
    return _make(name, amount)


@action(idempotent=True, key_lifetime=CENTURY)
def pay_by_key(name: str, *, idempotency_key: str) -> str:
    return _make(name, "-")


@action
def post(name: str) -> str:
    return _make(name, "-")


@action
def pay_while_stopped(name: str) -> str:
    return _make(name, "-")


@action(limit=Limit(rate=1, per=timedelta(days=1)))
def pay_once_a_day(name: str) -> str:
    return _make(name, "-")


@action(read_only=True, metered=True)
def look_up() -> None:
    report_cost("2")


case = Workflow(
    "case",
    state=Case,
    start="begin",
    title=lambda state: state.name,
    budget=Budget(usd=1, reviewers="finance", timeout=CENTURY),
)
_CALLS = {"keyed": pay_by_key, "post": post, "stopped": pay_while_stopped, "limited": pay_once_a_day}


@case.step(to=["end", "call", "await_conditions", "join"])
def begin(state, ctx):
    if f"{state.name}-step" in trouble:
        return fail("The first try goes wrong.")
    call = pay.call(state.name, state.amount)
    asking = {"title": state.name, "timeout": CENTURY, "timed_out": "end"}
    approval = asking | {"approved": "end", "rejected": "end", "valid_for": CENTURY}
    match state.way:
        case "approval":
            evidence = [Facts("Terms", {"due": state.due, "account": state.account}), *filter(None, [state.letter])]
            choices = {"editable": ["amount"], "conditional": "await_conditions"}
            return ask(call, reviewers="finance", evidence=evidence, **choices, **approval)
        case "quorum":
            return ask(call, reviewers="finance", quorum=2, editable=["amount"], **approval)
        case "stages":
            return ask(call, stages=["managers", "finance"], **approval)
        case "question":
            return question(Answer, reviewers="finance", then="call", **asking)
        case "timer":
            return sleep(timedelta(days=1), then="call")
        case "signal":
            return wait_for("go", then="call")
        case "children":
            inputs = [{"name": f"{state.name}-{each}", "way": "signal"} for each in (1, 2)]
            return spawn(case, inputs, at_once=1, then="join")
        case "budget":
            return perform(look_up.call(), then="call")
    return goto("call")


@case.step(to=["end"])
def call(state, ctx):
    other = _CALLS.get(state.way)
    return perform(other.call(state.name) if other else pay.call(state.name, state.amount), then="end", failed="end")


@case.step(to=["let_go"])
def await_conditions(state, ctx):
    return wait_for("go", then="let_go")


@case.step(to=["end"])
def let_go(state, ctx):
    return release(then="end")


@case.step()
def join(state, ctx):
    return done(" and ".join(child.name for child in ctx.result))


@case.step()
def end(state, ctx):
    letter = f", {state.letter.read().decode()}" if state.letter else ""
    return done(f"{ctx.error.cause if ctx.error else ctx.result}{letter}")


def _reply(messages, info):
    results = [part.content for message in messages for part in message.parts if isinstance(part, ToolReturnPart)]
    if results:
        return ModelResponse([TextPart(str(results[-1]))])
    return ModelResponse([ToolCallPart("pay", {"name": "agent", "amount": "7.00"})])


clerk = Agent(
    "clerk",
    instructions="Pay what is asked.",
    tools=[gated(pay, reviewers="finance", timeout=CENTURY)],
    model=FunctionModel(_reply, model_name="scripted"),
)
