"""The work, as agentflow's workers load it."""

import time

from pydantic import BaseModel

from agentflow import Workflow, action, done, goto, perform
from benchmarks.race import work


class Count(BaseModel):
    total: int = 0
    size: int = 0


class Order(BaseModel):
    ledger: str
    number: int
    total: int


class Collection(BaseModel):
    size: int
    pieces: list[str] = []


count = Workflow("count", state=Count, start="add_one")
order = Workflow("order", state=Order, start="first")
collect = Workflow("collect", state=Collection, start="fetch")
thought = Workflow("thought", state=Count, start="think")


@count.step(to=["add_one"])
def add_one(state, ctx):
    state.total += 1
    return goto("add_one") if state.total < state.size else done()


@action
def pay(ledger: str, number: int) -> None:
    work.pay(ledger, number)


def add_step(name, to, move):
    @order.step(name=name, to=to)
    def step(state, ctx):
        state.total += 1
        return move(state)


add_step("first", ["second"], lambda state: goto("second"))
add_step("second", ["third"], lambda state: goto("third"))
add_step("third", ["fourth"], lambda state: perform(pay.call(ledger=state.ledger, number=state.number), then="fourth"))
add_step("fourth", ["fifth"], lambda state: goto("fifth"))
add_step("fifth", [], lambda state: done())


@collect.step(to=["fetch"])
def fetch(state, ctx):
    state.pieces.append(work.kilobyte(len(state.pieces)))
    return goto("fetch") if len(state.pieces) < state.size else done()


@action(read_only=True)
def ask_a_model() -> int:
    time.sleep(1)
    return 1


@thought.step(to=["conclude"])
def think(state, ctx):
    return perform(ask_a_model.call(), then="conclude")


@thought.step()
def conclude(state, ctx):
    state.total = ctx.result
    return done()
