"""Between our stored messages and pydantic-ai's."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError
from pydantic_ai.messages import (
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from agentflow.agents import transcript
from agentflow.agents.tools import FINISH, Tool
from agentflow.agents.transcript import Message

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent


def store(response: ModelResponse, by: str) -> None:
    """The whole response is kept as `native`, because providers want their signatures and item ids back."""
    text = "\n\n".join(part.content for part in response.parts if isinstance(part, TextPart))
    calls = [
        transcript.tool_call(part.tool_call_id, part.tool_name, _written(part))
        for part in response.parts
        if isinstance(part, ToolCallPart)
    ]
    [native] = ModelMessagesTypeAdapter.dump_python([response], mode="json", exclude_none=True)
    transcript.add_reply(text, by, calls, native)


def _written(part: ToolCallPart) -> str:
    return (part.args if isinstance(part.args, str) else json.dumps(part.args or {})).strip() or "{}"


def history(messages: Sequence[Message], instructions: str) -> list[ModelMessage]:
    sent: list[ModelMessage] = []
    used: set[str] = set()
    open_ids: Iterator[str] = iter(())
    for message in messages:
        if message["role"] == "assistant":
            response = _restore(message)
            response.parts = [_unique(p, used) if isinstance(p, ToolCallPart) else p for p in response.parts]
            open_ids = iter([part.tool_call_id for part in response.parts if isinstance(part, ToolCallPart)])
            if message["calls"] or message["text"].strip():  # Providers refuse an empty one.
                sent.append(response)
            continue
        # A lone surrogate can be stored, but not sent.
        text = message["text"].encode(errors="replace").decode()
        part = (
            UserPromptPart(text) if message["role"] == "user" else ToolReturnPart(message["name"], text, next(open_ids))
        )
        if sent and isinstance(sent[-1], ModelRequest):
            sent[-1].parts = [*sent[-1].parts, part]
        else:
            sent.append(ModelRequest([part], instructions=instructions or None))
    return sent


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


def parameters(agent: "Agent") -> ModelRequestParameters:
    return ModelRequestParameters(
        function_tools=[tool_definition(tool) for tool in agent.tools.values()],
        output_mode="tool" if agent.output else "text",
        output_tools=[output_definition(agent.output)] if agent.output else [],
        # Forcing a tool call would silence the model, and reviewers need its reasons.
        allow_text_output=agent.output is None or agent.conversation is not None or bool(agent.tools),
    )


def tool_definition(tool: Tool) -> ToolDefinition:
    schema = _schema(tool.action.parameters)
    # Strict modes take only part of JSON Schema, and the arguments are validated here in any case.
    return ToolDefinition(
        name=tool.action.name, description=tool.description, parameters_json_schema=schema, strict=False
    )


def output_definition(output: type[BaseModel]) -> ToolDefinition:
    description = "Hand in the final result. This ends your work."
    schema = _schema(output)
    return ToolDefinition(
        name=FINISH, description=description, parameters_json_schema=schema, strict=False, kind="output"
    )


@cache
def _schema(model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    if reference := schema.pop("$ref", None):  # A recursive model: providers want an object at the top.
        schema |= schema["$defs"][reference.rpartition("/")[2]]
    return schema
