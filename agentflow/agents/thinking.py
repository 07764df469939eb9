"""The first part of a turn: a step commits what the model will be shown, and an action asks the model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from agentflow.agents import admitting, compaction, handoffs, misses, situation, transcript, views
from agentflow.agents.compaction import Layout
from agentflow.agents.desks import Desk
from agentflow.agents.state import AgentState, Window
from agentflow.agents.transcript import Message
from agentflow.workflow.context import Context
from agentflow.workflow.costs import report_cost
from agentflow.workflow.moves import Move, fail, perform

if TYPE_CHECKING:
    from agentflow.agents.agent import Agent

_WORDS_A_TOKEN = 0.4


def think(desk: Desk, state: AgentState, ctx: Context) -> Move:
    agent = desk.agent
    if desk.step.wait_for:
        return desk.step.wait()
    if why := misses.why_stop(state, agent.max_repeats):
        return _stop(desk, state, f"The agent was stopped: {why}.")
    if state.turns >= agent.max_turns:
        return _stop(desk, state, f"The agent had not finished after {agent.max_turns} turns.")

    window, budget, standing = state.window, desk.room_in(state), agent.standing(state)
    messages = _gather(state)
    setup = desk.setup(state)
    position = desk.position(admitting.needs_plan(state, standing))
    told = situation.tell(state, standing, position, agent.memory.sections() if agent.memory else [], budget // 4)
    fixed = views.Prompt(f"{setup['text']}\n\n{told}", [], setup["tools"], setup["output"]).tokens
    pinned = [each for each in (window.prompt, window.summary) if each in messages]
    latest = window.heard if window.heard in messages else None
    layout = compaction.lay_out(messages, [each for each in pinned if each], latest, window.first, budget, fixed)
    if layout is None:
        return _too_long(window, budget, fixed)
    # If the summary could not be had, the window moves on without one.
    if agent.compaction == "summary" and layout.first > window.first and not problem_of(ctx):
        _show_for_summary(window, layout, budget, agent.version)
        return perform(agent.model_call.call(), then=desk.part("think"))
    window.first, state.turns = layout.first, state.turns + 1
    version, stored = _store_setup(window, setup)
    view = {"purpose": "turn", "setup": stored, "version": f"{agent.version}.{version}", **vars(layout)}
    window.tokens = _show(told, view | {"last": max(*messages, stored)})
    return perform(agent.model_call.call(), then=desk.part("call"))


def ask_model(agent: "Agent", view: Message | None) -> dict[str, Any]:
    """Add the model's reply to the context. A `problem` is one that another view may not have."""
    # Imported late: pydantic-ai is large, and most processes never call a model.
    from agentflow.agents import providers, translating

    prompt = views.render(view, transcript.read) if view and view["role"] == "view" else None
    if view is None or prompt is None:
        report_cost(0)
        return {"problem": "dropped"}
    history, parameters = translating.history(prompt.messages, prompt.instructions), translating.parameters(prompt)
    try:
        response, by = providers.reply(
            [agent.model, *agent.fallbacks], history, parameters, prompt_version=view["version"]
        )
    except providers.TooLong:
        return {"problem": "too_long"}
    except providers.CutOff:
        return {"problem": "cut_off"}
    if view["purpose"] == "summary":
        transcript.add("summary", translating.text_of(response), by=by, last=view["last"])
    else:
        translating.store(response, by)
    return {"model": by, "input_tokens": response.usage.input_tokens, "output_tokens": response.usage.output_tokens}


def problem_of(ctx: Context) -> str | None:
    return ctx.result.get("problem") if isinstance(ctx.result, Mapping) else None


def learn_from_call(desk: Desk, state: AgentState, ctx: Context) -> None:
    """The provider's count of tokens is the true one."""
    result, budget = ctx.result if isinstance(ctx.result, Mapping) else {}, desk.agent.context_tokens
    if result.get("problem") == "too_long":
        state.window.room = min(state.window.tokens * 2 // 3, budget)
    elif result.get("problem") == "cut_off":
        misses.note(state, "cut_off")
        transcript.add_reminder("Your reply was cut off at the limit of tokens, and is lost. Say less at a time.")
    elif (counted := result.get("input_tokens")) and (estimate := state.window.tokens):
        # Afresh each time: on a short prompt, most of the difference is what the provider adds to any.
        state.window.scaled = budget * estimate * 9 // (counted * 10) if counted > estimate else None


def _stop(desk: Desk, state: AgentState, why: str) -> Move:
    state.turns, state.misses = 0, {}
    was_abandoned, state.is_abandoned = state.is_abandoned, False
    if (successor := desk.agent.if_stuck) is not None and not was_abandoned:
        return handoffs.hand_off(desk, state, desk.agent.successor(successor), why)
    return fail(f"{why} A retry gives it as many again.")


def _too_long(window: Window, budget: int, fixed: int) -> Move:
    was_lowered, window.room, window.scaled = window.room is not None, None, None
    advice = "Choose a model with a longer context" if was_lowered else "Raise context_tokens="
    return fail(
        f"The instructions, tools and situation take about {fixed:,} tokens, which leaves no room in {budget:,}. "
        f"{advice}, then retry the run."
    )


def _gather(state: AgentState) -> dict[int, Message]:
    """The window and what is pinned before it, once it has caught up with a new summary or a dropped context."""
    window = state.window
    if transcript.get(window.prompt) is None:
        # A retry takes the state back, but not the messages, so the prompt may have been put back already.
        there = (
            ordinal
            for ordinal, each in transcript.read(window.first).items()
            if (each["role"], each["text"]) == ("user", state.prompt)
        )
        window.prompt = next(there, None) or transcript.add("user", state.prompt)
        window.heard = window.summary = None
    for ordinal, message in transcript.read(window.first).items():
        if message["role"] == "summary" and ordinal > (window.summary or 0):
            window.summary, window.first = ordinal, max(message["last"] + 1, window.first)
    pinned = {each: transcript.get(each) for each in (window.prompt, window.summary, window.heard)}
    return {each: message for each, message in pinned.items() if each and message} | dict(transcript.read(window.first))


def _store_setup(window: Window, setup: dict[str, Any]) -> tuple[str, int]:
    version = views.digest_of(setup)[:12]
    if transcript.get(window.setups.get(version)) is None:
        window.setups[version] = transcript.add("setup", **setup)
    return version, window.setups[version]


def _show_for_summary(window: Window, layout: Layout, budget: int, version: int) -> None:
    longest = compaction.longest_in(budget)
    view = {
        "purpose": "summary",
        "version": f"{version}.summary",
        "pinned": [window.summary] if window.summary else [],
        "first": window.first,
        "last": layout.first - 1,
        "longest": longest,
        "budget": budget,
    }
    _show(views.SUMMARISE.format(words=min(int(longest * _WORDS_A_TOKEN), 1000)), view)


def _show(text: str, view: dict[str, Any]) -> int:
    prompt = views.render({"text": text, **view}, transcript.read)
    assert prompt is not None
    transcript.add("view", text, **view, tokens=prompt.tokens, digest=prompt.digest)
    return prompt.tokens
