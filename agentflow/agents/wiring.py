"""An agent's loop as the steps of a workflow, so that the engine holds the loop itself to the author's transitions."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from agentflow.agents import conversing, recording, thinking, transcript, turns
from agentflow.agents.desks import Desk
from agentflow.agents.state import INPUT, AgentState
from agentflow.agents.steps import part
from agentflow.workflow import scope
from agentflow.workflow.context import Context
from agentflow.workflow.moves import Move, goto

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent


def declare_steps(agent: "Agent") -> None:
    agent.step(name="begin", to=[desk.part("think") for desk in agent.desks.values()])(partial(_begin, agent))
    for desk in agent.desks.values():
        _declare_parts(desk)


def _declare_parts(desk: Desk) -> None:
    agent = desk.agent

    def declare(name: str, function: Callable[..., Move], *to: str) -> None:
        agent.step(name=desk.part(name), to=to)(partial(function, desk))

    think, call, record, hear, close = map(desk.part, ("think", "call", "record", "hear", "close"))
    step, onward = desk.step, [tool.then for tool in desk.tools.values() if tool.then]
    aside = [*([think] if agent.compaction == "summary" else []), *([record] if agent.if_stuck else [])]
    declare("think", thinking.think, call, *(sorted(step.wait().targets()) if step.wait_for else aside))
    talk = [hear, close] if agent.conversation else []
    declare("call", turns.call, record, think, *talk, *(part(each, "call") for each in step.moves))
    declare("record", recording.record, record, call, think, *(part(s, p) for s in onward for p in ("think", "call")))
    if agent.conversation:
        declare("hear", conversing.hear, think, hear, close)
        declare("close", conversing.close, think)
    if any(desk.name in other.step.wakes_at for other in agent.desks.values()):
        declare("wake", conversing.wake, think)


def _begin(agent: "Agent", state: AgentState, ctx: Context) -> Move:
    given = {name: getattr(state, name) for name in INPUT}
    # Only another run can say what has been done and heard: anyone may write an input.
    if scope.require("An agent").is_child():
        given |= {"contract": state.contract, "learned": state.learned}
    for name, value in agent.state.model_construct(**given):
        setattr(state, name, value)
    state.listening = agent.conversation is not None
    if state.contract:
        agent.accept_choices_made(state)
    state.window.prompt = transcript.add("user", state.prompt)
    same_step = agent.desks.get(state.contract.step) if state.contract else None
    return goto((same_step or next(iter(agent.desks.values()))).part("think"))
