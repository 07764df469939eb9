"""The calls that need approval: each is stored, waited for, and made once, whether or not its caller is still there."""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from urllib.parse import unquote

import anyio
from anyio.abc import TaskGroup
from mcp import types

from agentflow.client import ApiError, ClientError, carrying
from agentflow.client.api import Api, Outcome
from agentflow.client.gates import digest
from agentflow.client.line import Line
from agentflow.client.records import Approval, Obligation
from agentflow.gateway import upstream
from agentflow.gateway.setup import Setup
from agentflow.gateway.upstream import Unavailable, Upstream
from agentflow.workflow.errors import NotDone

logger = logging.getLogger(__name__)

CHECK = "agentflow_result"
_UNDELIVERED_SECONDS = 3600
_TO_REPORT = timedelta(minutes=1)
_NO_SUCH_HANDLE = "There is no such handle."


@dataclass
class _Job:
    obligation: Obligation
    call: str = ""
    ended: anyio.Event = field(default_factory=anyio.Event)
    ended_at: float | None = None
    answer: types.CallToolResult | None = None


def error(text: str, **facts: Any) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=facts or None, is_error=True)


class Gating:
    def __init__(self, setup: Setup, line: Line, server: Upstream, tasks: TaskGroup) -> None:
        self._setup, self._line, self._server, self._tasks = setup, line, server, tasks
        self._jobs: dict[str, _Job] = {}

    async def call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        """The same call again joins the first, until someone has been given its result."""
        too_old = time.monotonic() - _UNDELIVERED_SECONDS
        self._jobs = {name: job for name, job in self._jobs.items() if (job.ended_at or too_old) >= too_old}
        call = digest([self._setup.identity, self._setup.terms["reviewers"], tool, arguments])
        job = next((each for each in self._jobs.values() if each.call == call), None)
        job = job or self._watch(await self._ask(tool, arguments, call))
        job.call = call
        return await self._answer(job)

    async def check(self, handle: Any) -> types.CallToolResult:
        if not (isinstance(handle, str) and handle.replace("-", "").isalnum() and handle.isascii()):
            return error(_NO_SUCH_HANDLE)
        try:
            job = self._jobs.get(handle) or self._watch(await Api(self._line).get_obligation(handle))
        except ApiError as refusal:
            return error(_NO_SUCH_HANDLE if refusal.status == 404 else str(refusal))
        return await self._answer(job)

    async def _ask(self, tool: str, arguments: dict[str, Any], key: str) -> Obligation:
        setup = self._setup
        listed = next((each for each in (await self._server.answering())[1] if each.name == tool), None)
        evidence: list[dict[str, Any]] = [self._whereabouts()]
        if listed is None:
            evidence.append({"block": "check", "text": "The server does not list this tool.", "passed": False})
        elif listed.description:
            evidence.append({"block": "reasoning", "text": listed.description[:2000], "by": f"The server {setup.name}"})
        terms: dict[str, Any] = {**setup.terms, "key": key, "reusable_key": True, "evidence": evidence}
        if setup.is_editable and listed:
            terms |= {"editable": list(arguments), "schema": listed.input_schema}
        return await Api(self._line).ask(f"Call {tool} of {setup.name}", setup.action_of(tool), arguments, **terms)

    def _whereabouts(self) -> dict[str, Any]:
        return {
            "block": "facts",
            "title": "MCP server",
            "values": {"Name": self._setup.name, "Id": self._setup.identity},
        }

    def _watch(self, obligation: Obligation) -> _Job:
        if obligation.id not in self._jobs:
            if not self._is_as_this_gateway_asks(obligation):
                raise ApiError(404, _NO_SUCH_HANDLE)
            self._jobs[obligation.id] = _Job(obligation)
            self._tasks.start_soon(self._see_through, self._jobs[obligation.id])
        return self._jobs[obligation.id]

    def _is_as_this_gateway_asks(self, obligation: Obligation) -> bool:
        """Whoever holds the token can also ask directly, and might pick kinder reviewers."""
        terms, asked = self._setup.terms, obligation.model_extra or {}
        first = asked.get("asked_of") or {"reviewers": [None], "quorum": 0}
        return (
            (obligation.action or "").startswith(f"{self._setup.name}.")
            and not self._setup.refuses(self._tool_of(obligation))
            and self._whereabouts() in asked.get("evidence", ())
            and set(first["reviewers"]) <= set(terms["reviewers"])
            and first["quorum"] >= terms["quorum"]
            and (terms["by_rule"] or not first["by_rule"])
            and (not terms["requested_by"] or asked.get("requested_by") == terms["requested_by"].strip())
            and terms["labels"].items() <= first["labels"].items()
        )

    def _tool_of(self, obligation: Obligation) -> str:
        return unquote((obligation.action or "").partition(".")[2])

    async def _answer(self, job: _Job) -> types.CallToolResult:
        with anyio.move_on_after(self._setup.hold.total_seconds()):
            await job.ended.wait()
        if job.answer is not None:
            self._jobs.pop(job.obligation.id, None)
            return job.answer
        asked = job.obligation
        standing = "is approved, and under way" if asked.has_ended else f"waits for approval at {asked.url}"
        text = (
            f"Not finished: this call {standing}. It is made once, as soon as it is approved. "
            f"For its result, call {CHECK} with the handle {asked.id}. Do not try another way."
        )
        # As an error, so that no program takes it for the tool's own result.
        return error(text, status="pending", handle=asked.id, url=asked.url)

    async def _see_through(self, job: _Job) -> None:
        try:
            job.obligation = await Api(self._line).wait(job.obligation)
            job.answer = await self._carry_out(job.obligation)
        except (ClientError, Unavailable, NotDone) as failure:
            job.answer = error(str(failure))
        except Exception as failure:
            logger.warning("%s ended with no outcome: %s", job.obligation.action, upstream.cause_of(failure))
            doubt = "The MCP server gave no answer, so this call may or may not have happened. Do not repeat it."
            job.answer = error(f"{doubt} An operator has been asked to find out.", status="in_doubt")
        job.ended_at = time.monotonic()
        job.ended.set()

    async def _carry_out(self, obligation: Obligation) -> types.CallToolResult:
        patience, call = self._setup.call_timeout, obligation.call
        if obligation.status == "approved" and call and call.status == "intended":
            # Before the approval is spent, so that a server which is down raises no doubt.
            await self._server.answering()
        elif call and call.status == "failed" and call.result:
            return _stored(call.result)

        with anyio.CancelScope() as scope:

            async def make(approval: Approval) -> types.CallToolResult:
                # From here to the report, not even the gateway's own end interrupts it.
                scope.shield = True
                return await self._make(self._tool_of(obligation), approval.arguments)

            ending = await carrying.carry_out(
                self._line, obligation, make, report_within=patience + _TO_REPORT, judge=_judge
            )
        result = ending.value if isinstance(ending, carrying.Made) else _stored(ending.result)
        if (obligation.model_extra or {}).get("edit"):
            note = f"A reviewer edited the arguments. The call was made with {obligation.arguments}."
            result.content.append(types.TextContent(text=note))
        return result

    async def _make(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        try:
            client = await self._server.client()
        except Unavailable as failure:
            raise NotDone(str(failure)) from None
        try:
            return await client.call_tool(tool, arguments, self._setup.call_timeout.total_seconds())
        except Exception as failure:
            if upstream.was_not_taken_up(failure):
                raise NotDone(f"The MCP server refused the call: {failure}") from None
            if upstream.is_lost(failure):
                self._server.drop(client)
            raise


def _judge(result: types.CallToolResult) -> tuple[Outcome, Any, str]:
    kept = result.model_dump(mode="json", by_alias=True, exclude_none=True, include={"content", "structured_content"})
    return ("failed", kept | {"isError": True}, upstream.text_of(result)) if result.is_error else ("done", kept, "")


def _stored(result: Any) -> types.CallToolResult:
    """An operator who has settled a doubt gives a few words, or nothing."""
    if isinstance(result, dict) and "content" in result:
        with suppress(ValueError):
            return types.CallToolResult.model_validate(result)
    return types.CallToolResult(content=[types.TextContent(text=f"The call was made. {result or ''}".strip())])
