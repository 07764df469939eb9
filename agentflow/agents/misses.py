"""Counting the calls that come to nothing, so that an agent which insists on one is stopped."""

from agentflow.agents import transcript, views
from agentflow.agents.state import AgentState
from agentflow.agents.transcript import Outcome, ToolCall

_KEPT = 50
_KEPT_DOING = {
    "repeated": "asking for {} after a rejection",
    "refused": "making a call to {} that is not allowed",
    "invalid": "making the same invalid call to {}",
    "failed": "making the same call to {}, which failed each time",
    "expired": "asking for the same call to {}, which nobody approved in time",
    "rejected": "making the same call to {}, which people rejected each time",
    "unfinished": "trying to finish with work still to do",
    "cut_off": "giving replies that were cut off at the model's limit of tokens",
}


def note_call(state: AgentState, written: ToolCall, outcome: Outcome) -> None:
    """Before its result is added. The calls of one reply are one try, since the model wrote them all untold."""
    same = _identity(written)
    if outcome in ("done", "edited"):
        # Whatever was in the way is no longer. A rejection stands, though.
        state.misses = {
            mark: count
            for mark, count in state.misses.items()
            if not mark.startswith("cut_off") and mark.split(" ", 2)[1] != same
        }
    elif outcome != "skipped":
        mark = _mark(written, outcome)
        earlier = transcript.answered(transcript.spoken(state.window.first))
        if not any(_mark(call, result["outcome"]) == mark for call, result in earlier):
            _count(state, mark)


def note(state: AgentState, kind: str) -> None:
    _count(state, f"{kind} any ")


def why_stop(state: AgentState, most: int) -> str | None:
    for mark, count in state.misses.items():
        if count >= most:
            kind, _, tool = mark.split(" ", 2)
            return f"it kept {_KEPT_DOING[kind].format(tool)}"
    return None


def _identity(written: ToolCall) -> str:
    arguments = written["arguments"]
    ordered = sorted(arguments.items()) if isinstance(arguments, dict) else arguments
    return views.digest_of([written["name"], ordered])[:12]


def _mark(written: ToolCall, outcome: Outcome) -> str:
    # Rewording a call does not make a new try of it.
    which = "any" if outcome in ("repeated", "refused") else _identity(written)
    return f"{outcome} {which} {transcript.cut(written['name'], 64)}"


def _count(state: AgentState, mark: str) -> None:
    count = state.misses.pop(mark, 0) + 1
    state.misses = dict([*state.misses.items(), (mark, count)][-_KEPT:])
