"""The messages of an agent's context, as they are stored. docs/building/context.md has the format.

Models reuse ids, so a result belongs to its call by position: the nth tool message after a reply answers its nth call.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from agentflow.workflow import scope
from agentflow.workflow.errors import DefinitionError
from audit import codec

FORMAT = 2
SPOKEN = ("user", "assistant", "tool")
"""The roles of the conversation itself. The others record what a model was shown."""

_WRAPPING = 12
"""The levels that a message, the state or a request may put round a call's arguments."""

Message = dict[str, Any]
ToolCall = dict[str, Any]
Outcome = Literal["done", "edited", "invalid", "refused", "rejected", "repeated", "expired", "failed", "skipped"]


def read(first: int = 1, last: int | None = None) -> Mapping[int, Message]:
    messages = scope.require("An agent").messages(first, last)
    if any(message["format"] > FORMAT for message in messages.values()):
        raise DefinitionError("A newer agentflow wrote this run's messages. Upgrade this worker, then retry the run.")
    return messages


def get(ordinal: int | None) -> Message | None:
    return None if ordinal is None else read(ordinal, ordinal).get(ordinal)


def latest() -> Message | None:
    return get(scope.require("An agent").message_count)


def spoken(first: int = 1) -> list[Message]:
    return [message for message in read(first).values() if message["role"] in SPOKEN]


def add(role: str, text: str, **rest: object) -> int:
    return scope.require("An agent").add_message({"format": FORMAT, "role": role, "text": text, **rest})


def add_reminder(text: str) -> None:
    add("user", text, automatic=True)


def add_result(call: ToolCall, outcome: Outcome, text: str, **rest: object) -> None:
    add("tool", text, name=call["name"], outcome=outcome, **rest)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else as_json(value)


def as_json(value: object) -> str:
    return json.dumps(codec.plain(codec.decode(codec.encode(value))), ensure_ascii=False)


def cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text) - longest:,} more characters)"


def tool_call(call_id: str, name: str, written: str) -> ToolCall:
    """`arguments` is for people to read. What runs is read from `json`, which keeps every digit of a number."""
    try:
        arguments = parse(written)
    except ValueError:
        arguments = written
    return {"id": call_id, "name": name, "arguments": arguments, "json": written}


def parse(written: str) -> Any:
    """Raises ValueError."""
    arguments = codec.parse_json(written)
    codec.pack(arguments, _WRAPPING)
    return arguments


def last_turn(messages: Sequence[Message]) -> tuple[Message | None, Sequence[Message]]:
    """The model's latest reply, unless it has been dropped, and the results that its calls have so far."""
    for at in reversed(range(len(messages))):
        if messages[at]["role"] == "assistant":
            return messages[at], [message for message in messages[at + 1 :] if message["role"] == "tool"]
    return None, []


def answered(messages: Sequence[Message]) -> list[tuple[ToolCall, Message]]:
    """Those of the latest reply's calls that have a result, each with it."""
    reply, results = last_turn(messages)
    return list(zip(reply["calls"], results, strict=False)) if reply else []


def unanswered(messages: Sequence[Message]) -> list[ToolCall]:
    reply, results = last_turn(messages)
    return list(reply["calls"][len(results) :]) if reply else []
