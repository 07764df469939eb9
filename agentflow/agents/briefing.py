"""What a person is asked, and shown, on an agent's behalf."""

import json
from collections.abc import Container, Iterator, Sequence
from typing import Any

from pydantic import BaseModel

from agentflow.agents import people, transcript
from agentflow.agents.admitting import Admitted
from agentflow.agents.desks import Desk
from agentflow.agents.own_tools import AskPerson, Assessment
from agentflow.agents.people import People
from agentflow.agents.state import AgentState, Contract
from agentflow.agents.transcript import cut
from agentflow.workflow.actions import call_with
from agentflow.workflow.evidence import Check, Evidence, Facts, Reasoning, Wording
from agentflow.workflow.moves import Move
from agentflow.workflow.requests import Ask, ask, question

# Each request holds a copy of these, so they are bounded however long the conversation is.
_RESULTS_SHOWN = 3
_FIELDS_SHOWN = 15
_LONGEST_WORDS = 2000
_LONGEST_VALUE = 400


def for_call(desk: Desk, state: AgentState, admitted: Admitted, *, fixed: Container[str], is_repeat: bool) -> Ask:
    call, gate, back = admitted.call, admitted.gate, desk.part("record")
    assert gate is not None

    def filled(option: Any) -> Any:
        return call_with(option, call.arguments) if callable(option) else option

    name, wording, terms = call.action.name, filled(gate.wording) or Wording(), dict(gate.terms)
    # An edited call would not be the one that is accepted or owed, and the agent would have to make that as well.
    terms["editable"] = [each for each in terms.get("editable", ()) if each not in fixed]
    terms["by_rule"] = terms.get("by_rule", False) and not admitted.is_unsure
    warnings = [Check("The agent has already made, or asked for, this very call.", passed=False)] if is_repeat else []
    warnings += [_doubt(desk, admitted.assessment)] if admitted.is_unsure else []
    return ask(
        call,
        title=filled(gate.title) or f"{desk.agent.name} asks to run {name}",
        **terms,
        evidence=[
            *warnings,
            *(filled(gate.evidence) or ()),
            *_reasons(state, admitted.assessment),
            *_background(state),
        ],
        wording=Wording(
            button=wording.button,
            approved=wording.approved or f"{name} runs once, and the agent goes on with its result.",
            rejected=wording.rejected or "nothing runs, and the agent is told your reason.",
            timed_out=wording.timed_out or "it expires, nothing runs, and the agent is told so.",
        ),
        approved=back,
        rejected=back,
        timed_out=back,
        failed=back,
    )


def for_output(desk: Desk, state: AgentState, asked: People, output: BaseModel, assessment: Assessment | None) -> Move:
    again = Check("An earlier result was not approved, so a person decides again.", passed=False)
    evidence: list[Evidence] = [
        again if state.is_doubted else _doubt(desk, assessment),
        Facts("The result", output.model_dump()),
        *_reasons(state, assessment),
    ]
    title = f"{desk.agent.name} is unsure of its result"
    return _sign_off(desk, state, asked, title, evidence, "the agent finishes with this result.")


def for_question(desk: Desk, state: AgentState, asked: People, written: AskPerson) -> Move:
    name, words = desk.agent.name, Reasoning(written.question, by=_model(state))
    if written.confirm:
        evidence: list[Evidence] = [words, Facts("To accept", written.confirm)]
        title = f"{name} asks you to confirm: {', '.join(written.confirm)}"
        return _sign_off(desk, state, asked, title, evidence, "no agent can change this afterwards.")
    return _question(desk, state, asked, people.Answer, f"{name} has a question", [words])


def for_handoff(desk: Desk, state: AgentState, asked: People, contract: Contract) -> Move:
    evidence = [Reasoning(contract.reason, by=_model(state)), *people.evidence_of(contract)]
    return _question(desk, state, asked, people.HandBack, f"{desk.agent.name} hands its work to you", evidence)


def _sign_off(
    desk: Desk, state: AgentState, asked: People, title: str, evidence: Sequence[Evidence], then: str
) -> Move:
    back = desk.part("record")
    return ask(
        None,
        title=title,
        **asked.terms,
        evidence=[*evidence, *_background(state)],
        wording=Wording(
            approved=then,
            rejected="the agent is told your reason, and goes on.",
            timed_out="it expires, and the agent is told so.",
        ),
        approved=back,
        rejected=back,
        timed_out=back,
    )


def _question(
    desk: Desk, state: AgentState, asked: People, model: type[BaseModel], title: str, evidence: Sequence[Evidence]
) -> Move:
    return question(
        model,
        title=title,
        **asked.terms,
        evidence=[*evidence, *_background(state)],
        wording=Wording(approved="the agent goes on with it.", timed_out="it expires, and the agent is told so."),
        then=desk.part("record"),
        timed_out=desk.part("record"),
    )


def _doubt(desk: Desk, assessment: Assessment | None) -> Check:
    if assessment is None:
        return Check("The model did not say how sure it is, so a person decides.", passed=False)
    return Check(f"The model is less than {desk.agent.min_confidence:.0%} sure, so a person decides.", passed=False)


def _model(state: AgentState) -> str:
    reply, _ = transcript.last_turn(transcript.spoken(state.window.first))
    return reply["by"] if reply else "The agent"


def _reasons(state: AgentState, assessment: Assessment | None) -> Iterator[Evidence]:
    reply, _ = transcript.last_turn(transcript.spoken(state.window.first))
    said = [reply["text"] if reply else "", assessment.agent_reasoning if assessment else ""]
    words = "\n\n".join(filter(None, map(str.strip, said)))
    if words or assessment:
        yield Reasoning(cut(words, _LONGEST_WORDS), _model(state), assessment.agent_confidence if assessment else None)
    if not words:
        yield Check(f"The model ({_model(state)}) gave no reason for this call.", passed=False)


def _background(state: AgentState) -> Iterator[Evidence]:
    first, latest = cut(state.prompt, _LONGEST_WORDS), transcript.get(state.window.heard)
    said = {"First message": first, "Latest message": cut(latest["text"], _LONGEST_WORDS)} if latest else None
    yield Facts("What the agent was asked", said or {"Message": first})

    results = [message for message in transcript.spoken(state.window.first) if message["role"] == "tool"]
    for result in results[-_RESULTS_SHOWN:]:
        yield Facts(f"What {cut(result['name'], _LONGEST_VALUE)} told the agent", _fields(result["text"]))


def _fields(text: str) -> dict[str, str]:
    try:
        record = json.loads(text, parse_float=str)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not 0 < len(record) <= _FIELDS_SHOWN:
        record = {"Result": text}
    return {
        cut(label, _LONGEST_VALUE): cut(
            value if isinstance(value, str) else json.dumps(value, ensure_ascii=False), _LONGEST_VALUE
        )
        for label, value in record.items()
    }
