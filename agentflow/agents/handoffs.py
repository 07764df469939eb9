"""Giving work to another agent or to people, under a contract frozen from the ledger."""

from typing import TYPE_CHECKING, Any

from agentflow.agents import briefing, phrases
from agentflow.agents.desks import Desk
from agentflow.agents.people import People
from agentflow.agents.state import AgentState
from agentflow.workflow.moves import Move, spawn

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent

TO_AGENT = "(agent)"
TO_PEOPLE = "(people)"
"""These stand in `state.calling`, where no tool can have their names."""


def hand_off(desk: Desk, state: AgentState, successor: "Agent | People", reason: str) -> Move:
    """An agent takes over for good, in a child run. People hand the work back."""
    agent = desk.agent
    step = desk.name or (state.contract.step if state.contract else None)
    contract = state.handed = agent.standing(state).freeze(agent.name, successor.name, reason, step)
    if isinstance(successor, People):
        state.calling = [TO_PEOPLE]
        return briefing.for_handoff(desk, state, successor, contract)
    state.calling = [TO_AGENT]
    given = {"prompt": state.prompt, "accepted": state.accepted, "contract": contract, "learned": state.learned}
    given |= {"data": state.data} if successor.data is agent.data else {}
    return spawn(successor, given, then=desk.part("record"))


def why_not(desk: Desk, state: AgentState, successor: "Agent | People") -> str | None:
    if isinstance(successor, People) or successor.handoffs:
        return None
    for owed in desk.agent.standing(state).open:
        if not successor.can_call(owed.action):
            return f"{successor.name} has no tool for {phrases.describe(owed)}, which is still open."
    return None


def delegate(desk: Desk, state: AgentState, sub_agent: "Agent", task: dict[str, Any]) -> Move:
    contract = desk.agent.standing(state).delegate(desk.agent.name, sub_agent.name)
    given = {"accepted": state.accepted, "contract": contract}
    back = desk.part("record")
    return spawn(sub_agent, task | given, then=back, failed=back)
