"""Whether a call that a model wrote may go ahead. One that may not is answered at once, and no reviewer sees it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from agentflow.agents import phrases, transcript
from agentflow.agents.contracts import Standing
from agentflow.agents.desks import Desk
from agentflow.agents.own_tools import ASK_PERSON, FINISH, SET_PLAN, Assessment
from agentflow.agents.state import AgentState
from agentflow.agents.tools import Gate
from agentflow.agents.transcript import Message, Outcome, ToolCall
from agentflow.agents.views import READ_RESULT
from agentflow.workflow.actions import Call
from agentflow.workflow.errors import InvalidInput
from audit import codec

M = TypeVar("M", bound=BaseModel)


class Refused(Exception):
    """The message is the call's result, written for the model."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


@dataclass(frozen=True)
class Admitted:
    call: Call
    gate: Gate | None
    assessment: Assessment | None
    is_unsure: bool


def admit(
    written: ToolCall, desk: Desk, state: AgentState, standing: Standing, messages: Sequence[Message]
) -> Admitted:
    """A call to one of the author's actions, validated, with the gate that it must wait at."""
    if (tool := desk.tools.get(written["name"])) is None:
        raise _unknown(written["name"], desk, state)
    arguments = arguments_of(written)
    assessment = None if tool.action.read_only else take_assessment(arguments, desk)
    with _as_invalid():
        call = tool.action.call(**arguments)
    name, stored = tool.action.name, codec.decode(call.encoded)
    if why := standing.why_turned_down(name, stored):
        raise Refused("repeated", f"This same call was already decided, and is not asked again. {why}")
    if not tool.action.read_only:
        if why := standing.why_not(name, stored):
            raise Refused("refused", f"Refused, and not run. {why}")
        require_plan(state, standing)
    gate = tool.gate if tool.gate and tool.gate.holds(call) else None
    is_unsure = not tool.action.read_only and desk.is_unsure(assessment)
    if gate is None and not tool.action.read_only:
        require_clean_turn(desk, messages)
    if gate is None and is_unsure and desk.agent.unsure:
        # The tool's own reviewers and terms come first, where it has some.
        gate = tool.gate or Gate(desk.agent.unsure.terms, None, None, None, None)
    return Admitted(call, gate, assessment, is_unsure)


def needs_plan(state: AgentState, standing: Standing) -> bool:
    return bool(state.contract and state.contract.open and standing.open and not state.is_admitted)


def require_plan(state: AgentState, standing: Standing) -> None:
    if needs_plan(state, standing):
        raise Refused("refused", f"Refused, and not run. First call {SET_PLAN}, with a plan that covers what is open.")


def require_clean_turn(desk: Desk, messages: Sequence[Message]) -> None:
    """The model wrote this before it knew: a receipt must not go out for a refund that was not made."""
    for call, result in transcript.answered(messages):
        name, outcome = call["name"], result["outcome"]
        if outcome == "edited":
            how = "was changed"
        elif outcome in ("rejected", "expired", "repeated", "refused") or (
            outcome != "done" and _may_be_relied_on(desk, name)
        ):
            how = "was not"
        elif outcome == "done" and name == ASK_PERSON and desk.agent.questions and not call["arguments"].get("confirm"):
            how = "has an answer that you had not read"
        else:
            continue
        raise Refused("skipped", f"Not run, because {name} before it {how}. Call it again if it still fits.")


def _may_be_relied_on(desk: Desk, name: str) -> bool:
    """Whether such a call writes, or people have a say in it. The reply may have begun in another step."""
    agent = desk.agent
    tools = [each.tools[name] for each in agent.desks.values() if name in each.tools]
    return (
        any(tool.gate or not tool.action.read_only for tool in tools)
        or any(name in each.sub_agents for each in agent.desks.values())
        or (name == ASK_PERSON and agent.questions is not None)
    )


def require_alone(written: ToolCall, messages: Sequence[Message]) -> None:
    reply, _ = transcript.last_turn(messages)
    if reply and len(reply["calls"]) > 1:
        name = written["name"]
        raise Refused("invalid", f"Error: call {name} on its own, once you have seen the other calls' results.")


def why_unfinished(desk: Desk, standing: Standing) -> str | None:
    if standing.open:
        return f"You cannot finish: the ledger has no receipt for {', '.join(map(phrases.describe, standing.open))}."
    return None if desk.step.is_final else f"You cannot finish in the step {desk.name}."


def take_assessment(arguments: dict[str, Any], desk: Desk) -> Assessment | None:
    """Remove it from the arguments. None if it is missing or unreadable, which counts as being unsure."""
    if desk.agent.unsure is not None:
        given = {name: arguments.pop(name, None) for name in Assessment.model_fields}
        with suppress(ValidationError):
            return Assessment.model_validate(given)
    return None


def validate(model: type[M], arguments: dict[str, Any]) -> M:
    with _as_invalid():
        return model.model_validate(arguments, strict=False)


@contextmanager
def _as_invalid() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise invalid(InvalidInput.from_pydantic(error)) from None
    except InvalidInput as error:
        raise invalid(error) from None
    # pydantic passes these on from a validator. If they failed the step, each retry would meet the same reply.
    except (TypeError, AttributeError, LookupError, ArithmeticError) as error:
        raise invalid(f"Checking them raised {type(error).__name__}.") from None


def arguments_of(written: ToolCall) -> dict[str, Any]:
    try:
        arguments = transcript.parse(written["json"])
    except ValueError as error:
        raise Refused("invalid", f"Error: the arguments are not valid JSON. {error}") from None
    if not isinstance(arguments, dict):
        raise Refused("invalid", "Error: the arguments must be a JSON object.")
    return arguments


def invalid(error: object) -> Refused:
    return Refused("invalid", f"Error: the arguments do not fit. {error}")


def _unknown(name: str, desk: Desk, state: AgentState) -> Refused:
    names = [*desk.tools, *desk.sub_agents, *(each for each in desk.own_tools(state) if each != READ_RESULT)]
    names += [FINISH] if desk.agent.output and desk.step.is_final else []
    known = f"The tools are: {', '.join(names)}." if names else "There are none to call."
    if any(name in other.tools or name in other.sub_agents for other in desk.agent.desks.values()):
        return Refused("refused", f"Refused, and not run. {name} is not a tool of the step {desk.name}. {known}")
    return Refused("invalid", f"Error: there is no tool {name!r}. {known}")
