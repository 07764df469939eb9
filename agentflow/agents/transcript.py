"""The messages of an agent's context, as they are stored. Every one has `format`, `role` and `text`.

user       `automatic` if the loop wrote it, and no person
assistant  `by`, `calls` (each `id`, `name`, `arguments`, and the `json` that was written), and `native`
tool       `name` and `outcome`

Models reuse ids, so a result belongs to its call by position: the nth tool message after a reply answers its nth call.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from agentflow.workflow import scope
from agentflow.workflow.errors import DefinitionError
from audit import codec

FORMAT = 1

Message = dict[str, Any]
ToolCall = dict[str, Any]
Outcome = Literal["done", "invalid", "rejected", "repeated", "expired", "failed", "skipped"]


def read() -> Sequence[Message]:
    messages = scope.require("An agent").messages()
    if any(message["format"] > FORMAT for message in messages):
        raise DefinitionError("A newer agentflow wrote this run's messages. Upgrade this worker, then retry the run.")
    return messages


def add_user(text: str) -> None:
    _add("user", text)


def add_reminder(text: str) -> None:
    _add("user", text, automatic=True)


def add_reply(text: str, by: str, calls: list[ToolCall], native: object) -> None:
    _add("assistant", text, by=by, calls=calls, native=native)


def add_result(call: ToolCall, outcome: Outcome, result: object) -> None:
    if not isinstance(result, str):
        result = json.dumps(codec.plain(codec.decode(codec.encode(result))), ensure_ascii=False)
    _add("tool", result, name=call["name"], outcome=outcome)


def _add(role: str, text: str, **rest: object) -> None:
    scope.require("An agent").add_message({"format": FORMAT, "role": role, "text": text, **rest})


def tool_call(call_id: str, name: str, written: str) -> ToolCall:
    """`arguments` is for people to read. What runs is read from `json`, which keeps every digit of a number."""
    try:
        arguments = codec.parse_json(written)
    except ValueError:
        arguments = written
    return {"id": call_id, "name": name, "arguments": arguments, "json": written}


def is_from_a_person(message: Message) -> bool:
    return message["role"] == "user" and not message.get("automatic")


def last_turn(messages: Sequence[Message]) -> tuple[Message, Sequence[Message]]:
    """The model's latest reply, and the results that its calls have so far."""
    at = next(index for index in reversed(range(len(messages))) if messages[index]["role"] == "assistant")
    return messages[at], [message for message in messages[at + 1 :] if message["role"] == "tool"]


def unanswered(messages: Sequence[Message]) -> list[ToolCall]:
    reply, results = last_turn(messages)
    return list(reply["calls"][len(results) :])


def answered(messages: Sequence[Message]) -> Iterator[tuple[ToolCall, Message]]:
    """Each call that has a result, with that result."""
    calls: Iterator[ToolCall] = iter(())
    for message in messages:
        if message["role"] == "assistant":
            calls = iter(message["calls"])
        elif message["role"] == "tool":
            yield next(calls), message
