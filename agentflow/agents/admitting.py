"""Whether a call that a model wrote may go ahead. One that may not is answered at once, and no reviewer sees it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

from pydantic import BaseModel, ValidationError

from agentflow.agents import transcript
from agentflow.agents.tools import FINISH, Gate, Tool
from agentflow.agents.transcript import Message, Outcome, ToolCall
from agentflow.workflow.actions import Call
from agentflow.workflow.errors import InvalidInput
from audit import codec


class Refused(Exception):
    """The message is the call's result, written for the model."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome


def admit(written: ToolCall, tools: Mapping[str, Tool], messages: Sequence[Message]) -> tuple[Call, Gate | None]:
    """The validated call, and the gate that it must wait at."""
    call = _validate(written, tools)
    for result in results_of_the_same(call, tools, messages, "rejected"):
        raise Refused("repeated", f"This same call was already decided, and is not asked again. {result['text']}")
    if (gate := tools[written["name"]].gate) and gate.holds(call):
        return call, gate
    if not call.action.read_only:
        # The model wrote this before it knew: a receipt must not go out for a refund that was not made.
        for result in transcript.last_turn(messages)[1]:
            if result["outcome"] != "done" and (earlier := tools.get(result["name"])) and earlier.gate:
                raise Refused(
                    "skipped", f"Not run, because {result['name']} before it was not. Call it again if it still fits."
                )
    return call, None


def admit_output(written: ToolCall, output: type[BaseModel], messages: Sequence[Message]) -> BaseModel:
    if len(transcript.last_turn(messages)[0]["calls"]) > 1:
        raise Refused("invalid", f"Error: call {FINISH} on its own, once you have seen the other calls' results.")
    try:
        return output.model_validate(_arguments(written), strict=False)
    except ValidationError as error:
        raise _invalid(InvalidInput.from_pydantic(error)) from None


def results_of_the_same(
    call: Call, tools: Mapping[str, Tool], messages: Sequence[Message], outcome: Outcome
) -> Iterator[Message]:
    """Compared by value, so that `"120"` for `120.00`, or a default spelt out, does not make a call new."""
    for written, result in transcript.answered(messages):
        if result["outcome"] == outcome and written["name"] == call.action.name:
            with suppress(Refused):
                if _validate(written, tools).arguments == call.arguments:
                    yield result


def repeats(messages: Sequence[Message]) -> int:
    """How often the model has insisted on a rejected call since a person last wrote."""
    since = takewhile(lambda message: not transcript.is_from_a_person(message), reversed(messages))
    return sum(message.get("outcome") == "repeated" for message in since)


def _validate(written: ToolCall, tools: Mapping[str, Tool]) -> Call:
    if (tool := tools.get(written["name"])) is None:
        known = f"The tools are: {', '.join(tools)}." if tools else "There are none to call."
        raise Refused("invalid", f"Error: there is no tool {written['name']!r}. {known}")
    try:
        return tool.action.call(**_arguments(written))
    except InvalidInput as error:
        raise _invalid(error) from None


def _arguments(written: ToolCall) -> dict[str, Any]:
    try:
        arguments = codec.parse_json(written["json"])
    except ValueError as error:
        raise Refused("invalid", f"Error: the arguments are not valid JSON. {error}") from None
    if not isinstance(arguments, dict):
        raise Refused("invalid", "Error: the arguments must be a JSON object.")
    return arguments


def _invalid(error: InvalidInput) -> Refused:
    return Refused("invalid", f"Error: the arguments do not fit. {error}")
