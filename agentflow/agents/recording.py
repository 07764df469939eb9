"""The last part of a turn: what came of a call commits together with all that it changes in the state."""

from agentflow.agents import briefing, conversing, handoffs, misses, phrases, steps, transcript
from agentflow.agents.desks import Desk
from agentflow.agents.own_tools import ASK_PERSON, FINISH
from agentflow.agents.state import AgentState
from agentflow.agents.transcript import Outcome, ToolCall, as_json
from agentflow.workflow import scope
from agentflow.workflow.context import Context
from agentflow.workflow.moves import Move, done, fail, goto
from agentflow.workflow.requests import Proceed

Told = tuple[Outcome, str]


def record(desk: Desk, state: AgentState, ctx: Context) -> Move:
    if ctx.error is not None and (why := _why_wait_for_a_doubt(desk, state)):
        return fail(why)
    unanswered = transcript.unanswered(transcript.spoken(state.window.first))
    written = unanswered[0] if unanswered else None
    name = state.calling.pop(0) if state.calling else written["name"] if written else ""
    if name == handoffs.TO_AGENT:
        return _take_successors_end(desk, state, ctx, written)

    outcome, text = _what_came(desk, state, ctx, name)
    _tell(state, written, name, outcome, text, ctx)
    if name == FINISH and outcome == "done":
        return done()
    desk.agent.accept_choices_made(state)
    step, tool = desk.name, desk.tools.get(name)
    if tool and outcome in ("done", "edited"):
        if tool.update:
            tool.update(state.data, ctx.result)
        step = tool.then or step
    if state.queued:
        state.queued -= 1
        return Proceed(ways={"then": desk.part("call")})
    return goto(steps.part(step, "call" if unanswered[1:] else "think"))


def _why_wait_for_a_doubt(desk: Desk, state: AgentState) -> str | None:
    """A sub-agent that is cancelled leaves its doubts open, and its parent would take such a call for not made."""
    if not (state.calling and state.calling[0] in desk.sub_agents):
        return None
    for write in scope.require("An agent").writes():
        if write.status in ("started", "in_doubt"):
            # Without the arguments: operators read this, and may not read the state.
            return (
                f"{state.calling[0]} ended with its call to {write.action} in doubt. Settle that, then retry the run."
            )
    return None


def _tell(state: AgentState, written: ToolCall | None, name: str, outcome: Outcome, text: str, ctx: Context) -> None:
    if written is None:
        is_a_handoff = name in (handoffs.TO_PEOPLE, handoffs.TO_AGENT)
        transcript.add_reminder(text if is_a_handoff else f"What came of your call to {name}: {text}")
        return
    edited = {"edited": as_json(ctx.decision.arguments)} if ctx.decision and phrases.edit(ctx.decision) else {}
    misses.note_call(state, written, outcome)
    transcript.add_result(written, outcome, text, **edited)


def _what_came(desk: Desk, state: AgentState, ctx: Context, name: str) -> Told:
    if name == FINISH:
        return _of_output(state, ctx)
    if name == handoffs.TO_PEOPLE:
        return _of_hand_back(desk, state, ctx)
    if name == ASK_PERSON and name not in desk.tools:
        return _of_question(state, ctx)
    if name in desk.sub_agents:
        return _of_sub_agent(state, ctx, name)
    outcome, text = _of_action(ctx)
    if (edit := phrases.edit(ctx.decision)) is None:
        return outcome, text
    if outcome == "done":
        return "edited", f"{edit} The call ran as changed. Its result: {text}"
    return outcome, f"{edit} {text}"


def _of_action(ctx: Context) -> Told:
    if ctx.error is not None and ctx.error.cause in ("rejected", "refused", "expired"):
        return "expired" if ctx.error.cause == "expired" else "rejected", f"The call did not run. {ctx.error}"
    if ctx.error is not None:
        return "failed", f"Error: the call did not take effect. {ctx.error}"
    if ctx.decision and ctx.decision.status == "rejected":
        return "rejected", phrases.rejection(ctx.decision)
    if ctx.decision and ctx.decision.status != "approved":
        return "expired", "Nobody approved the call in time, so it did not run."
    return "done", transcript.as_text(ctx.result)


def _of_sign_off(ctx: Context, what: str) -> Told:
    if ctx.decision and ctx.decision.status in ("approved", "rejected"):
        said = f" They said: {as_json(ctx.decision.comment)}" if ctx.decision.comment else ""
        return (
            "done" if ctx.decision.status == "approved" else "rejected"
        ), f"A person {ctx.decision.status} {what}.{said}"
    return "expired", f"Nobody approved {what} in time."


def _of_output(state: AgentState, ctx: Context) -> Told:
    outcome, text = _of_sign_off(ctx, f"the result {transcript.cut(as_json(state.proposed), 300)}")
    if outcome == "done":
        state.output = state.proposed
    else:
        # Or it could hand in the same again, and only claim to be surer.
        state.is_doubted = True
        conversing.learn(state, text)
    state.proposed = None
    return outcome, text


def _of_question(state: AgentState, ctx: Context) -> Told:
    question, confirming = as_json(transcript.cut(state.question or "", 300)), state.confirming
    state.question, state.confirming = None, {}
    if confirming:
        outcome, text = _of_sign_off(ctx, as_json(confirming))
        state.accepted = (confirming if outcome == "done" else {}) | state.accepted
        if outcome == "rejected" and confirming not in state.declined:
            state.declined = [*state.declined, confirming]
    elif ctx.result is None:
        outcome, text = "expired", "Nobody answered in time."
    else:
        outcome, text = "done", f"A person answered: {as_json(ctx.result.answer)}"
    if outcome == "done":
        conversing.note_a_person(state)
    conversing.learn(state, f"The question was {question} {text}")
    return outcome, text


def _of_hand_back(desk: Desk, state: AgentState, ctx: Context) -> Told:
    assert state.handed is not None
    people, state.handed = state.handed.to, None
    if ctx.result is None:
        # So that an agent which hands off whenever it is stuck does not wait for the same people for ever.
        state.is_abandoned = True
        return "expired", f"Nobody in {people} took the work up in time, so it is still yours."
    instructions = ctx.result.instructions
    state.contract = desk.agent.standing(state).freeze(people, desk.agent.name, instructions, desk.name)
    state.is_admitted = state.is_abandoned = False
    conversing.note_a_person(state)
    return "done", f"{people} handed the work back, and said: {as_json(instructions)}"


def _of_sub_agent(state: AgentState, ctx: Context, name: str) -> Told:
    if ctx.error is not None:
        return "failed", f"Error: {name} did not finish. The situation shows any call that it made. {ctx.error}"
    _take_choices(state, ctx.result)
    conversing.learn(state, f"{name} reported: {as_json(ctx.result.output)}")
    return "done", transcript.as_text(ctx.result.output)


def _take_choices(state: AgentState, final: AgentState) -> None:
    state.accepted = final.accepted | state.accepted
    state.declined = [*state.declined, *(each for each in final.declined if each not in state.declined)]


def _take_successors_end(desk: Desk, state: AgentState, ctx: Context, written: ToolCall | None) -> Move:
    assert state.handed is not None
    agent, successor, final = desk.agent, state.handed.to, ctx.result
    _take_choices(state, final)
    state.by, state.reasoning, state.confidence = final.by, final.reasoning, final.confidence
    if type(final.data) is type(state.data):
        state.data = final.data
    # What is owed can depend on the data and the choices, which the successor may have added to.
    if still_open := ", ".join(map(phrases.describe, agent.standing(state).open)):
        text = f"{successor} has ended, but {still_open} is now owed, so the work is yours again."
        _tell(state, written, handoffs.TO_AGENT, "failed", text, ctx)
        return goto(desk.part("think"))
    if agent.unsure and state.is_doubted:
        state.proposed, state.calling = final.output, [FINISH]
        return briefing.for_output(desk, state, agent.unsure, final.output, None)
    state.output, note = final.output, f"{successor} took the work over, and finished it."
    if written:
        transcript.add_result(written, "done", note)
    return done(note)
