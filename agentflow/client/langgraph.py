"""Approvals for LangGraph, on its own `interrupt`. The decision is read from agentflow, never from a resume value."""

import functools
from collections.abc import Callable
from typing import Any, Unpack

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langchain_core.tools import tool as as_tool
from langgraph.config import get_config
from langgraph.pregel import Pregel
from langgraph.types import Command, Interrupt, interrupt

from agentflow.client import functions, gates, keys
from agentflow.client.api import Api
from agentflow.client.blocking import AnyClient, lines_of
from agentflow.client.errors import Ending
from agentflow.client.functions import F, Invocation, finish
from agentflow.client.line import Line
from agentflow.client.terms import GateTerms

__all__ = ["aresume", "gate", "gated", "resume"]

_MARK = "agentflow"


def gate(*, client: AnyClient = None, **terms: Unpack[GateTerms]) -> Callable[[F], F]:
    """A decorator for a function that a node calls. Anything but an approval raises `NotApproved` in that node."""
    return lambda function: functions.wrap(function, terms, lines_of(client), _in_a_node)


def gated(tool: BaseTool | Callable[..., Any], *, client: AnyClient = None, **terms: Unpack[GateTerms]) -> BaseTool:
    """A copy of a tool, whose calls wait for approval. Of anything else, the model is told."""
    made = tool if isinstance(tool, BaseTool) else as_tool(keys.kept_from_the_model(tool))
    if not isinstance(made, StructuredTool):
        raise TypeError(f"{made.name} must be a function, or a tool that was made of one with @tool.")
    schema = made.tool_call_schema
    shown = schema.get("properties", {}) if isinstance(schema, dict) else schema.model_fields  # type: ignore[union-attr]
    changes: dict[str, Any] = {"handle_tool_error": made.handle_tool_error or True}
    run = functools.partial(_as_a_tool, has_artifact=made.response_format != "content")
    for part in ("func", "coroutine"):
        if function := getattr(made, part):
            if keys.is_taken_by(function) and keys.PARAMETER in shown:
                raise TypeError(f"{made.name} would have its model choose {keys.PARAMETER}. Gate it without @tool.")
            # What the graph injects, such as its state, is not the model's to choose.
            hidden = [*functions.named_parameters(function) - shown.keys(), *gates.names(terms.get("hidden", ()))]
            changes[part] = functions.wrap(
                function, {"name": made.name, **terms, "hidden": hidden}, lines_of(client), run
            )
    return made.model_copy(update=changes)


def resume(
    graph: Pregel[Any, Any, Any, Any], config: RunnableConfig, *, client: AnyClient = None, **options: Any
) -> Any:
    """Wait for the reviewers, and go on until the thread ends or stops for something else. Also after a restart."""
    routes, state = Api(lines_of(client)[0]), graph.get_state(config)
    output = graph.invoke(None, config, **options) if state.next and not state.interrupts else state.values
    while ours := _ours(graph.get_state(config).interrupts):
        for each in ours:
            finish(routes.wait(finish(routes.get_obligation(each.value[_MARK]))))
        output = graph.invoke(Command(resume={each.id: True for each in ours}), config, **options)
    return output


async def aresume(
    graph: Pregel[Any, Any, Any, Any], config: RunnableConfig, *, client: AnyClient = None, **options: Any
) -> Any:
    """`resume`, for an event loop."""
    routes, state = Api(lines_of(client)[1]), await graph.aget_state(config)
    output = await graph.ainvoke(None, config, **options) if state.next and not state.interrupts else state.values
    while ours := _ours((await graph.aget_state(config)).interrupts):
        for each in ours:
            await routes.wait(await routes.get_obligation(each.value[_MARK]))
        output = await graph.ainvoke(Command(resume={each.id: True for each in ours}), config, **options)
    return output


def _ours(interrupts: tuple[Interrupt[Any], ...]) -> list[Interrupt[Any]]:
    return [each for each in interrupts if isinstance(each.value, dict) and _MARK in each.value]


async def _in_a_node(invocation: Invocation, line: Line) -> Any:
    """A node runs again from its start, and then finds the same request, or the result of the call that it made."""
    place = get_config().get("configurable", {})
    if not place.get("thread_id"):
        raise TypeError(f"{invocation.gate.name} is gated, so its graph needs a checkpointer and a thread_id.")
    if await invocation.gate.lets_pass(line, invocation.proposal):
        return await invocation.make(None)
    # The namespace ends in the task's id, which is the same each time that this node runs again.
    asked = await invocation.gate.ask(line, invocation.proposal, [str(place["thread_id"]), place["checkpoint_ns"]])
    # Even if it is settled, since a node's interrupts are matched by their order.
    interrupt({_MARK: asked.id, "title": asked.title, "url": asked.url})
    return await invocation.carry_out(line, asked)


async def _as_a_tool(invocation: Invocation, line: Line, *, has_artifact: bool) -> Any:
    try:
        result = await _in_a_node(invocation, line)
    except Ending as ending:
        raise ToolException(str(ending)) from ending
    if has_artifact:
        return gates.told_of(invocation.edits, result[0]), result[1]
    return result if isinstance(result, Command) else gates.told_of(invocation.edits, result)
