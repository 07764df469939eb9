"""What a reviewer is asked, and shown, when a model wants to make a gated call."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from agentflow.agents import transcript
from agentflow.agents.tools import Gate
from agentflow.agents.transcript import Message
from agentflow.workflow.actions import Call, call_with
from agentflow.workflow.evidence import Check, Evidence, Facts, Reasoning, Wording
from agentflow.workflow.requests import Ask, ask

# Each request holds a copy of these, so they are bounded however long the conversation is.
_RESULTS_SHOWN = 3
_FIELDS_SHOWN = 15
_LONGEST_WORDS = 2000
_LONGEST_VALUE = 400


def request(agent: str, gate: Gate, call: Call, messages: Sequence[Message], *, is_repeat: bool, then: str) -> Ask:
    def filled(option: Any) -> Any:
        return call_with(option, call.arguments) if callable(option) else option

    name, wording = call.action.name, filled(gate.wording) or Wording()
    repeat = [Check("The agent has already made, or asked for, this very call.", passed=False)] if is_repeat else []
    return ask(
        call,
        title=filled(gate.title) or f"{agent} asks to run {name}",
        **gate.terms,
        evidence=[*repeat, *(filled(gate.evidence) or ()), *_from_context(messages)],
        wording=Wording(
            button=wording.button,
            approved=wording.approved or f"{name} runs once, and the agent goes on with its result.",
            rejected=wording.rejected or "nothing runs, and the agent is told your reason.",
            timed_out=wording.timed_out or "it expires, nothing runs, and the agent is told so.",
        ),
        approved=then,
        rejected=then,
        timed_out=then,
        failed=then,
    )


def _from_context(messages: Sequence[Message]) -> Iterator[Evidence]:
    reply, _ = transcript.last_turn(messages)
    if words := reply["text"].strip():
        yield Reasoning(_cut(words, _LONGEST_WORDS), by=reply["by"])
    else:
        yield Check(f"The model ({reply['by']}) gave no reason for this call.", passed=False)

    first, *later = [_cut(each["text"], _LONGEST_WORDS) for each in messages if transcript.is_from_a_person(each)]
    said = {"First message": first, "Latest message": later[-1]} if later else {"Message": first}
    yield Facts("What the agent was asked", said)

    for result in [message for message in messages if message["role"] == "tool"][-_RESULTS_SHOWN:]:
        yield Facts(f"What {_cut(result['name'], _LONGEST_VALUE)} told the agent", _fields(result["text"]))


def _fields(text: str) -> dict[str, str]:
    try:
        record = json.loads(text, parse_float=str)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not 0 < len(record) <= _FIELDS_SHOWN:
        record = {"Result": text}
    return {
        _cut(label, _LONGEST_VALUE): _cut(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _LONGEST_VALUE
        )
        for label, value in record.items()
    }


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[:longest]}… ({len(text) - longest:,} more characters)"
