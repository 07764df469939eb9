"""Approvals for the OpenAI Agents SDK, on its own interruptions. It has no way to edit a call, so none is offered."""

import copy
import json
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Unpack

from agents import FunctionTool, Runner, RunResult, RunState, ToolApprovalItem, function_tool
from agents.tool import maybe_invoke_function_tool_failure_error_function, set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from agentflow.client import errors, keys
from agentflow.client.api import Api
from agentflow.client.blocking import AnyClient, lines_of
from agentflow.client.carrying import Made
from agentflow.client.errors import Ending
from agentflow.client.gates import Gate, Proposal, digest
from agentflow.client.line import Line
from agentflow.client.records import Approval, Obligation
from agentflow.client.terms import ToolTerms
from agentflow.workflow.errors import NotDone

__all__ = ["gated", "resume"]

_cleared: ContextVar[dict[str, Obligation | None]] = ContextVar("agentflow_cleared")
"""By call, for the run that `resume` is making: its request, or None if it needs none."""


def gated(
    tool: FunctionTool | Callable[..., Any], *, client: AnyClient = None, **terms: Unpack[ToolTerms]
) -> FunctionTool:
    """A copy of a tool, whose calls interrupt the run until `resume` has them approved."""
    made = tool if isinstance(tool, FunctionTool) else function_tool(keys.kept_from_the_model(tool))
    outer = copy.copy(made)
    outer.needs_approval = True
    outer.on_invoke_tool = _Invoker(made, Gate(made.name, terms, ToolTerms), lines_of(client)[1])
    return outer


async def resume(
    agent: Any, state: RunState[Any], *, key: str, save: Callable[[RunState[Any]], object] | None = None, **options: Any
) -> RunResult:
    """Ask about the gated calls, wait, and run on until the run ends or stops for something else.

    `key` names this run, such as by its ticket. `save` gets the state before each wait: after a restart, resume that.
    """
    while True:
        if save:
            save(state)
        token = _cleared.set(await _review(state, key))
        try:
            result = await Runner.run(agent, state, **options)
        finally:
            _cleared.reset(token)
        if not any(map(_invoker_of, result.interruptions)):
            return result
        state = result.to_state()


async def _review(state: RunState[Any], key: str) -> dict[str, Obligation | None]:
    """All are asked before any is waited for, so that reviewers can take them in any order."""
    turn, asked = state.to_json()["current_turn"], []
    for item in state.get_interruptions():
        if invoker := _invoker_of(item):
            try:
                asked.append((item, invoker, await invoker.ask(item.arguments or "", [key, turn, item.call_id])))
            except (Ending, _Unreadable) as ending:
                state.reject(item, rejection_message=str(ending))
    cleared = {}
    for item, invoker, obligation in asked:
        settled = obligation and await Api(invoker.line).wait(obligation)
        if settled is None or settled.status == "approved":
            cleared[digest([item.call_id, item.name, item.arguments or ""])] = settled
            state.approve(item)
        else:
            state.reject(item, rejection_message=str(errors.of(settled)))
    return cleared


class _Unreadable(Exception):
    pass


class _Invoker:
    def __init__(self, tool: FunctionTool, gate: Gate, line: Line) -> None:
        self._tool, self._gate, self.line = tool, gate, line
        # The tool itself turns an exception into text for the model, which would pass for a result.
        self._raising = set_function_tool_failure_error_function(copy.copy(tool), None)

    async def ask(self, written: str, place: list[Any]) -> Obligation | None:
        try:
            arguments = json.loads(written or "{}")
        except ValueError:
            arguments = None
        if not isinstance(arguments, dict):
            raise _Unreadable("The arguments must be a JSON object.")
        proposal = Proposal.of(arguments)
        return (
            None
            if await self._gate.lets_pass(self.line, proposal)
            else await self._gate.ask(self.line, proposal, place)
        )

    async def __call__(self, context: ToolContext[Any], written: str) -> Any:
        cleared, call = _cleared.get({}), digest([context.tool_call_id, self._tool.name, written])
        if call not in cleared:
            return f"{self._tool.name} did not run: only agentflow's `resume` can approve it."
        if (obligation := cleared[call]) is None:
            with keys.giving(None):
                return await self._tool.on_invoke_tool(context, written)

        async def make(approval: Approval) -> Any:
            with keys.giving(approval):
                return await self._raising.on_invoke_tool(context, json.dumps(approval.arguments))

        try:
            ending = await self._gate.carry_out(self.line, obligation, make)
        except Ending as ending_otherwise:
            return str(ending_otherwise)
        except errors.ClientError:
            raise
        except Exception as error:
            told = await maybe_invoke_function_tool_failure_error_function(
                function_tool=self._tool, context=context, error=error
            )
            if told is None:
                raise
            return told if isinstance(error, NotDone) else f"{told} It may have taken effect: do not call it again."
        return ending.value if isinstance(ending, Made) else ending.result


def _invoker_of(item: ToolApprovalItem) -> _Invoker | None:
    invokers = (
        each.on_invoke_tool for each in item.agent.tools if isinstance(each, FunctionTool) and each.name == item.name
    )
    return next((each for each in invokers if isinstance(each, _Invoker)), None)
