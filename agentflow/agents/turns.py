"""The second part of a turn: each call that the model wrote becomes a move, or is answered at once.

Where a turn stands is read from the committed messages, so a step that runs again loses and doubles nothing.
"""

from collections.abc import Sequence

from agentflow.agents import (
    admitting,
    briefing,
    compaction,
    conversing,
    handoffs,
    misses,
    owing,
    own_tools,
    phrases,
    steps,
    thinking,
    transcript,
    views,
)
from agentflow.agents.admitting import Admitted, Refused
from agentflow.agents.desks import Desk
from agentflow.agents.own_tools import FINISH, Assessment
from agentflow.agents.state import AgentState
from agentflow.agents.transcript import Message, Outcome, ToolCall
from agentflow.workflow.context import Context
from agentflow.workflow.moves import Move, done, goto, perform
from agentflow.workflow.requests import Ask, AskEach
from audit import codec

_ROOM_FOR_A_HANDLE = 40
_LONGEST_REASONING = 2000


def call(desk: Desk, state: AgentState, ctx: Context) -> Move:
    thinking.learn_from_call(desk, state, ctx)
    state.calling, state.queued = [], 0
    reply, _ = transcript.last_turn(_messages(state))
    if reply is None or thinking.problem_of(ctx):
        return goto(desk.part("think"))
    if not reply["calls"]:
        return _take_text(desk, state, reply)
    for written in transcript.unanswered(_messages(state)):
        try:
            if move := _take_call(desk, state, written):
                return move
        except Refused as refusal:
            _answer(state, written, refusal.outcome, str(refusal))
    return goto(desk.part("think"))


def _messages(state: AgentState) -> Sequence[Message]:
    return transcript.spoken(state.window.first)


def _answer(state: AgentState, written: ToolCall, outcome: Outcome, text: str) -> None:
    misses.note_call(state, written, outcome)
    transcript.add_result(written, outcome, text)


def _take_text(desk: Desk, state: AgentState, reply: Message) -> Move:
    has_text, output = bool(reply["text"].strip()), desk.agent.output
    if has_text and state.listening:
        return conversing.listen(desk)
    if has_text and (why := admitting.why_unfinished(desk, desk.agent.standing(state))):
        misses.note(state, "unfinished")
        transcript.add_reminder(why)
    elif has_text and output is None:
        state.output, state.by = reply["text"], reply["by"]
        return done()
    else:
        how = (
            "Call a tool." if not desk.step.is_final else f"To finish, call {FINISH}." if output else "Answer in text."
        )
        transcript.add_reminder(how if has_text else f"Your reply was empty. {how}")
    return goto(desk.part("think"))


def _take_call(desk: Desk, state: AgentState, written: ToolCall) -> Move | None:
    """None if it has been answered."""
    name, agent = written["name"], desk.agent
    if name == FINISH and agent.output:
        return _finish(desk, state, written)
    if name in desk.own_tools(state):
        return _take_own(desk, state, written)
    if sub_agent := desk.sub_agents.get(name):
        task = admitting.validate(sub_agent.task, admitting.arguments_of(written))
        admitting.require_plan(state, agent.standing(state))
        admitting.require_clean_turn(desk, _messages(state))
        state.calling = [name]
        return handoffs.delegate(desk, state, sub_agent, dict(task))
    admitted = admitting.admit(written, desk, state, agent.standing(state), _messages(state))
    if not admitted.call.action.read_only:
        _note_assessment(state, admitted.assessment)
    if admitted.gate is None:
        state.calling = [name]
        return perform(admitted.call, then=desk.part("record"), failed=desk.part("record"))
    asks = _consecutive_requests(desk, state, admitted)
    state.calling, state.queued = [each.call.action.name for each in asks if each.call], len(asks) - 1
    return AskEach(tuple(asks))


def _consecutive_requests(desk: Desk, state: AgentState, first: Admitted) -> list[Ask]:
    messages, standing = _messages(state), desk.agent.standing(state)
    batch = [first]
    # Where one call's outcome decides whether the next is allowed, they are asked for one at a time.
    if not (standing.choices or standing.open or standing.open_above):
        for written in transcript.unanswered(messages)[1:]:
            earlier = desk.tools[batch[-1].call.action.name]
            try:
                admitted = admitting.admit(written, desk, state, standing, messages)
            except Refused:
                break  # It is answered in its turn, since results are paired by position.
            if admitted.gate is None or earlier.then or earlier.update:
                break
            batch.append(admitted)
    asks: list[Ask] = []
    for admitted in batch:
        call, name = admitted.call, admitted.call.action.name
        arguments = codec.decode(call.encoded)
        is_repeat = any(each.call == call for each in asks) or standing.was_made(name, arguments)
        fixed = standing.fixed_in(name, arguments)
        asks.append(briefing.for_call(desk, state, admitted, fixed=fixed, is_repeat=is_repeat))
    return asks


def _note_assessment(state: AgentState, assessment: Assessment | None) -> None:
    """In the state, so that history keeps it when the context is gone."""
    state.reasoning = transcript.cut(assessment.agent_reasoning, _LONGEST_REASONING) if assessment else None
    state.confidence = assessment.agent_confidence if assessment else None


def _finish(desk: Desk, state: AgentState, written: ToolCall) -> Move:
    agent, messages = desk.agent, _messages(state)
    assert agent.output is not None
    admitting.require_alone(written, messages)
    if why := admitting.why_unfinished(desk, agent.standing(state)):
        raise Refused("refused", f"Refused. {why}")
    arguments = admitting.arguments_of(written)
    assessment = admitting.take_assessment(arguments, desk)
    output = admitting.validate(agent.output, arguments)
    reply, _ = transcript.last_turn(messages)
    state.by = reply["by"] if reply else None
    _note_assessment(state, assessment)
    if agent.unsure and (state.is_doubted or desk.is_unsure(assessment)):
        state.proposed, state.calling = output, [FINISH]
        return briefing.for_output(desk, state, agent.unsure, output, assessment)
    state.output = output
    transcript.add_result(written, "done", "Recorded.")
    return done()


def _take_own(desk: Desk, state: AgentState, written: ToolCall) -> Move | None:
    agent = desk.agent
    match admitting.validate(own_tools.ARGUMENTS[written["name"]], admitting.arguments_of(written)):
        case own_tools.MoveTo(step=step):
            if step not in desk.step.moves:
                raise Refused("refused", f"Refused. From {desk.name}, you can move to: {', '.join(desk.step.moves)}.")
            admitting.require_clean_turn(desk, _messages(state))
            _answer(state, written, "done", f"Your step is now {step}.")
            return goto(steps.part(step, "call"))
        case own_tools.SetPlan(items=items):
            if why := agent.standing(state).why_not_plan(items):
                raise Refused("refused", f"The plan is refused. {why}")
            state.plan, state.is_admitted = items, True
            _answer(state, written, "done", "The plan is kept.")
        case own_tools.ReadResult(handle=handle, offset=offset):
            _answer(state, written, "done", _read_on(handle, offset, desk.room_in(state)))
        case own_tools.AskPerson() as asked:
            assert agent.questions is not None
            _require_open_choices(desk, state, asked)
            state.calling, state.question, state.confirming = [written["name"]], asked.question, asked.confirm
            return briefing.for_question(desk, state, agent.questions, asked)
        case own_tools.HandOff(to=to, reason=reason):
            admitting.require_alone(written, _messages(state))
            if to not in agent.handoffs:
                raise admitting.invalid(f"to: It must be one of: {'; '.join(agent.handoffs)}.")
            if why := handoffs.why_not(desk, state, agent.successor(to)):
                raise Refused("refused", f"Refused. {why}")
            return handoffs.hand_off(desk, state, agent.successor(to), reason)
    return None


def _require_open_choices(desk: Desk, state: AgentState, asked: own_tools.AskPerson) -> None:
    for name, value in asked.confirm.items():
        if name not in desk.agent.choices or value is None:
            raise admitting.invalid(f"confirm: It takes values for: {', '.join(desk.agent.choices) or 'nothing'}.")
        if name in state.accepted and not owing.is_same(value, state.accepted[name]):
            raise Refused("refused", f"Refused. {phrases.unchangeable(name, state.accepted)}")


def _read_on(handle: int, offset: int, budget: int) -> str:
    message = transcript.get(handle)
    if message is None or message["role"] not in ("user", "tool"):
        raise Refused("invalid", f"Error: there is no handle {handle}, or its text is no longer kept.")
    if offset >= len(message["text"]):
        raise admitting.invalid(f"offset: The text has {len(message['text'])} characters.")
    return views.piece(handle, message["text"], offset, max(compaction.longest_in(budget) - _ROOM_FOR_A_HANDLE, 8))
