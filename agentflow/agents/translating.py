"""Between our stored messages and pydantic-ai's."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    ModelResponsePart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from agentflow.agents import transcript
from agentflow.agents.transcript import Message
from agentflow.agents.views import Prompt


def store(response: ModelResponse, by: str) -> None:
    """The whole response is kept as `native`, because providers want their signatures and item ids back."""
    calls = [
        transcript.tool_call(part.tool_call_id, part.tool_name, _written(part))
        for part in response.parts
        if isinstance(part, ToolCallPart)
    ]
    [native] = ModelMessagesTypeAdapter.dump_python([_fit_to_send(response)], mode="json", exclude_none=True)
    transcript.add("assistant", text_of(response), by=by, calls=calls, native=native)


def text_of(response: ModelResponse) -> str:
    return "\n\n".join(part.content for part in response.parts if isinstance(part, TextPart))


def _written(part: ToolCallPart) -> str:
    return (part.args if isinstance(part.args, str) else json.dumps(part.args or {})).strip() or "{}"


def history(messages: Sequence[Message], instructions: str) -> list[ModelMessage]:
    sent: list[ModelMessage] = []
    used: set[str] = set()
    open_calls: Iterator[ToolCallPart] = iter(())
    for message in messages:
        if message["role"] == "assistant":
            response = _fit_to_send(_restore(message))
            response.parts = [_unique(p, used) if isinstance(p, ToolCallPart) else p for p in response.parts]
            open_calls = iter([part for part in response.parts if isinstance(part, ToolCallPart)])
            if message["calls"] or message["text"].strip():  # Providers refuse an empty one.
                sent.append(response)
            continue
        text = _sendable(message["text"])
        part = UserPromptPart(text) if message["role"] == "user" else _result(next(open_calls), text)
        if sent and isinstance(sent[-1], ModelRequest):
            sent[-1].parts = [*sent[-1].parts, part]
        else:
            sent.append(ModelRequest([part], instructions=_sendable(instructions) or None))
    return sent


def _fit_to_send(response: ModelResponse) -> ModelResponse:
    """A provider would refuse every later request for a blank text, or for a name or arguments that it cannot read."""
    parts: list[ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            parts.append(_readable(part))
        elif not isinstance(part, TextPart):
            parts.append(part)
        elif part.content.strip() or part.id or part.provider_details:
            parts.append(replace(part, content=_sendable(part.content)))
    return replace(response, parts=parts)


def _readable(part: ToolCallPart) -> ToolCallPart:
    name, written = re.sub(r"[^A-Za-z0-9_-]", "_", part.tool_name)[:64] or "_", _written(part)
    return replace(
        part, tool_name=name, args=part.args if _is_an_object(written) else {"INVALID_JSON": _sendable(written)}
    )


def _is_an_object(written: str) -> bool:
    try:
        arguments = transcript.parse(written)
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except ValueError:
        return False
    return isinstance(arguments, dict)


def _sendable(text: str) -> str:
    """A lone surrogate can be stored, but not sent."""
    return text.encode(errors="replace").decode()


def _result(call: ToolCallPart, text: str) -> ToolReturnPart:
    return ToolReturnPart(call.tool_name, text, call.tool_call_id)


def _restore(message: Message) -> ModelResponse:
    # Their format has no version. If an upgrade cannot read it, the run goes on from ours.
    with suppress(ValidationError):
        [native] = ModelMessagesTypeAdapter.validate_python([message["native"]])
        if isinstance(native, ModelResponse):
            return native
    calls = [ToolCallPart(call["name"], call["json"], call["id"]) for call in message["calls"]]
    return ModelResponse([TextPart(message["text"]), *calls] if message["text"] else calls)


def _unique(part: ToolCallPart, used: set[str]) -> ToolCallPart:
    """Models reuse ids, and providers refuse a history that does."""
    call_id, number = part.tool_call_id, len(used)
    while not call_id or call_id in used:
        number += 1
        call_id = f"call_{number}"
    used.add(call_id)
    return replace(part, tool_call_id=call_id)


def parameters(prompt: Prompt) -> ModelRequestParameters:
    return ModelRequestParameters(
        function_tools=[_definition(tool) for tool in prompt.tools],
        output_mode="tool" if prompt.output else "text",
        output_tools=[replace(_definition(prompt.output), kind="output")] if prompt.output else [],
        allow_text_output=prompt.allows_text,
    )


def _definition(tool: dict[str, Any]) -> ToolDefinition:
    # Strict modes take only part of JSON Schema, and the arguments are validated here in any case.
    return ToolDefinition(
        name=tool["name"], description=tool["description"], parameters_json_schema=tool["schema"], strict=False
    )
