"""Approvals for Pydantic AI, on its own deferred tools. A call runs only if agentflow has approved it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Unpack

from pydantic import ValidationError
from pydantic_ai import (
    AbstractToolset,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    FunctionToolset,
    ModelResponse,
    RunContext,
    ToolDenied,
    ToolsetTool,
    WrapperToolset,
)

from agentflow.client import errors, gates, keys
from agentflow.client.api import Api
from agentflow.client.blocking import AnyClient, lines_of
from agentflow.client.carrying import Made
from agentflow.client.errors import Ending
from agentflow.client.functions import finish
from agentflow.client.gates import Gate, Proposal
from agentflow.client.line import Line
from agentflow.client.records import Approval
from agentflow.client.terms import EditableToolTerms
from agentflow.workflow.errors import NotDone

__all__ = ["areviewed", "gated", "reviewed"]

_MARK = "agentflow"


def gated(
    tools: AbstractToolset[Any] | Callable[..., Any], *, client: AnyClient = None, **terms: Unpack[EditableToolTerms]
) -> AbstractToolset[Any]:
    """A toolset of one function, or around another toolset, whose calls are deferred until they are approved."""
    Gate("", terms, EditableToolTerms)
    if isinstance(tools, AbstractToolset):
        return _Gated(tools, terms, lines_of(client)[1], is_one_function=False)
    return _Gated(FunctionToolset([keys.kept_from_the_model(tools)]), terms, lines_of(client)[1], is_one_function=True)


def reviewed(requests: DeferredToolRequests, *, client: AnyClient = None) -> DeferredToolResults:
    """Wait for the reviewers, and give what the next run needs. Calls that others deferred are left for you to add."""
    return finish(_reviewed(requests, Api(lines_of(client)[0])))


async def areviewed(requests: DeferredToolRequests, *, client: AnyClient = None) -> DeferredToolResults:
    """`reviewed`, for an event loop."""
    return await _reviewed(requests, Api(lines_of(client)[1]))


async def _reviewed(requests: DeferredToolRequests, routes: Api) -> DeferredToolResults:
    results = DeferredToolResults()
    for call in requests.approvals:
        if asked := requests.metadata.get(call.tool_call_id, {}).get(_MARK):
            settled = await routes.wait(await routes.get_obligation(asked))
            results.approvals[call.tool_call_id] = settled.status == "approved" or ToolDenied(str(errors.of(settled)))
            results.metadata[call.tool_call_id] = {_MARK: asked}
    return results


@dataclass
class _Gated(WrapperToolset[Any]):
    terms: EditableToolTerms
    line: Line
    is_one_function: bool

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        gate = self._gate_of(name, tool_args)
        proposal, edits = Proposal.of(tool_args, tool.tool_def.parameters_json_schema), dict[str, Any]()

        async def make(approval: Approval) -> Any:
            edits.update(proposal.edits_in(approval.arguments))
            arguments = _validated(tool, approval.arguments) if edits else tool_args
            with keys.giving(approval):
                return await self.wrapped.call_tool(name, arguments, ctx, tool)

        try:
            if ctx.tool_call_approved and (earlier := (ctx.tool_call_metadata or {}).get(_MARK)):
                # By its id, since validating again may give other arguments, as with a default of "now".
                asked = await Api(self.line).get_obligation(earlier)
                if asked.action != gate.name:
                    raise errors.NotApproved(asked, f"{name} did not run: the approval is for {asked.action}.")
            elif await gate.lets_pass(self.line, proposal):
                with keys.giving(None):
                    return await self.wrapped.call_tool(name, tool_args, ctx, tool)
            else:
                asked = await gate.ask(self.line, proposal, _place(ctx))
                if not ctx.tool_call_approved:
                    raise ApprovalRequired({_MARK: asked.id, "url": asked.url})
            ending = await gate.carry_out(self.line, asked, make)
        except Ending as ending_otherwise:
            return str(ending_otherwise)
        if isinstance(ending, Made):
            return gates.told_of(edits, ending.value)
        return gates.told_of(proposal.edits_in(ending.arguments) if gate.editable else {}, ending.result)

    def _gate_of(self, tool: str, arguments: dict[str, Any]) -> Gate:
        editable = [each for each in gates.names(self.terms.get("editable", ())) if each in arguments]
        terms = {**self.terms, "editable": editable}
        if "name" in self.terms and not self.is_one_function:
            # Under one name, neither reviewers nor rules could tell which of its tools is called.
            terms["name"] = f"{self.terms['name']}.{tool}"
        return Gate(tool, terms)


def _place(ctx: RunContext[Any]) -> list[Any]:
    """Some models use the same ids for their calls in every reply."""
    reply = next(each for each in reversed(ctx.messages) if isinstance(each, ModelResponse))
    return [reply.timestamp.timestamp(), ctx.tool_call_id]


def _validated(tool: ToolsetTool[Any], arguments: dict[str, Any]) -> Any:
    try:
        return tool.args_validator.validate_python(arguments)
    except ValidationError as error:
        raise NotDone(f"The edited arguments do not fit the tool: {error.errors()[0]['msg']}.") from None
