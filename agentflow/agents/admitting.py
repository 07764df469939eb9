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
    for result in _turned_down(call, tools, messages):
        raise Refused("repeated", f"This same call was already decided, and is not asked again. {result['text']}")
    if (gate := tools[written["name"]].gate) and gate.holds(call):
        return call, gate
    if not call.action.read_only:
        # The model wrote this before it knew: a receipt must not go out for a refund that was not made.
        for result in transcript.last_turn(messages)[1]:
            earlier, outcome = tools.get(result["name"]), result["outcome"]
            # A rule can put an ungated call before people too.
            if outcome in ("rejected", "expired", "repeated") or (outcome != "done" and earlier and earlier.gate):
                how = "changed" if result["outcome"] == "edited" else "not"
                raise Refused(
                    "skipped", f"Not run, because {result['name']} before it was {how}. Call it again if it still fits."
                )
    return call, None


def admit_output(written: ToolCall, output: type[BaseModel], messages: Sequence[Message]) -> BaseModel:
    if len(transcript.last_turn(messages)[0]["calls"]) > 1:
        raise Refused("invalid", f"Error: call {FINISH} on its own, once you have seen the other calls' results.")
    try:
        return output.model_validate(_arguments(written), strict=False)
    except ValidationError as error:
        raise _invalid(InvalidInput.from_pydantic(error)) from None


def was_made(call: Call, tools: Mapping[str, Tool], messages: Sequence[Message]) -> bool:
    return any(
        result["outcome"] in ("done", "edited") and _is_same(call, _as_decided(written, result), tools)
        for written, result in transcript.answered(messages)
    )


def _turned_down(call: Call, tools: Mapping[str, Tool], messages: Sequence[Message]) -> Iterator[Message]:
    """To edit a call is to turn down what the model wrote."""
    for written, result in transcript.answered(messages):
        if ("edited" in result and _is_same(call, written, tools)) or (
            result["outcome"] == "rejected" and _is_same(call, _as_decided(written, result), tools)
        ):
            yield result


def _as_decided(written: ToolCall, result: Message) -> ToolCall:
    return {**written, "json": result.get("edited", written["json"])}


def _is_same(call: Call, written: ToolCall, tools: Mapping[str, Tool]) -> bool:
    """Compared by value, so that `"120"` for `120.00`, or a default spelt out, does not make a call new."""
    with suppress(Refused):
        return written["name"] == call.action.name and _validate(written, tools).arguments == call.arguments
    return False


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
