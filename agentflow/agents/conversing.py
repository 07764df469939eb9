"""What reaches an agent from outside between its turns: people's messages, and signals."""

from collections.abc import Mapping

from agentflow.agents import admitting, transcript
from agentflow.agents.desks import Desk
from agentflow.agents.own_tools import FINISH
from agentflow.agents.state import AgentState
from agentflow.workflow.context import Context
from agentflow.workflow.moves import Move, done, goto, wait_for

_LEARNED_KEPT = 10
_LONGEST_LEARNED = 1000


def learn(state: AgentState, text: str) -> None:
    """Keep what no ledger holds, for when the context no longer does."""
    state.learned = [*state.learned, transcript.cut(text, _LONGEST_LEARNED)][-_LEARNED_KEPT:]


def note_a_person(state: AgentState) -> None:
    state.turns, state.misses = 0, {}


def listen(desk: Desk) -> Move:
    hear, close = desk.part("hear"), desk.part("close")
    return wait_for({"message": hear, "end": close}, timeout=desk.agent.conversation, timed_out=close)


def hear(desk: Desk, state: AgentState, ctx: Context) -> Move:
    text = ctx.result.get("text") if isinstance(ctx.result, Mapping) else ctx.result
    if not isinstance(text, str) or not text.strip():
        return listen(desk)
    state.window.heard = transcript.add("user", text)
    note_a_person(state)
    return goto(desk.part("think"))


def close(desk: Desk, state: AgentState, ctx: Context) -> Move:
    state.listening = False
    why = admitting.why_unfinished(desk, desk.agent.standing(state))
    reply, _ = transcript.last_turn(transcript.spoken(state.window.first))
    if reply and not why and not desk.agent.output:
        state.output, state.by = reply["text"], reply["by"]
        return done("The conversation was ended." if ctx.signal else "No further message came in time.")
    state.turns = 0
    how = why or (f"Call {FINISH}." if desk.agent.output else "Say how it ended.")
    transcript.add_reminder(f"The conversation is over. {how}")
    return goto(desk.part("think"))


def wake(desk: Desk, state: AgentState, ctx: Context) -> Move:
    told = "The wait ended, and no signal had come."
    if ctx.signal:
        told, state.turns = f"The signal {ctx.signal} came, with {transcript.as_json(ctx.result)}", 0
    learn(state, told)
    transcript.add_reminder(told)
    return goto(desk.part("think"))
