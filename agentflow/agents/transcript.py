"""The messages of an agent's context, as they are stored. Every one has `format`, `role` and `text`.

user       `automatic` if the loop wrote it, and no person
assistant  `by`, `calls` (each `id`, `name`, `arguments`, and the `json` that was written), and `native`
tool       `name` and `outcome`; and `edited`, the JSON of the arguments, if a reviewer changed them

Models reuse ids, so a result belongs to its call by position: the nth tool message after a reply answers its nth call.
"""

import json
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from agentflow.workflow import scope
from agentflow.workflow.errors import DefinitionError
from audit import codec, editing

FORMAT = 1

Message = dict[str, Any]
ToolCall = dict[str, Any]
Outcome = Literal["done", "edited", "invalid", "rejected", "repeated", "expired", "failed", "skipped"]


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
    _add("tool", _as_text(result), name=call["name"], outcome=outcome)


def add_edited_result(call: ToolCall, outcome: Outcome, result: object, old: Message, new: Message) -> None:
    """`old` holds the arguments that the model asked for, and `new` those that a reviewer made of them."""
    changes = ", ".join(
        f"{name} from {_as_json(old[name])} to {_as_json(new[name])}" for name in editing.changed_names(old, new)
    )
    told = f"A reviewer changed {changes}. Do not ask again for what you wrote, or make up the difference."
    ran = " The call ran as changed. Its result:" if outcome == "done" else ""
    text = f"{told}{ran} {_as_text(result)}"
    _add("tool", text, name=call["name"], outcome="edited" if ran else outcome, edited=_as_json(new))


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else _as_json(value)


def _as_json(value: object) -> str:
    return json.dumps(codec.plain(codec.decode(codec.encode(value))), ensure_ascii=False)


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
