"""From a request to its call: wait, redeem, make it once, and report. Every gate goes by here."""

import json
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Generic, TypeVar

from agentflow.client import api, errors, values
from agentflow.client.api import Api, Outcome
from agentflow.client.errors import ApiError, ClientError
from agentflow.client.line import Line
from agentflow.client.records import Approval, Obligation
from agentflow.workflow.errors import NotDone

logger = logging.getLogger("agentflow.client")

T = TypeVar("T")
Judge = Callable[[Any], tuple[Outcome, Any, str]]
"""Makes an outcome, a result and a message of what a call returned."""

_LARGEST_RESULT = 4 * 1024 * 1024
_WHILE_LEAVING = timedelta(seconds=3)


@dataclass(frozen=True)
class Made(Generic[T]):
    value: T


@dataclass(frozen=True)
class MadeEarlier:
    result: Any
    """As it was reported."""
    arguments: dict[str, Any]


async def carry_out(
    line: Line,
    obligation: Obligation,
    make: Callable[[Approval], Awaitable[T]],
    *,
    report_within: timedelta | None = None,
    judge: Judge = lambda value: ("done", value, ""),
) -> Made[T] | MadeEarlier:
    """`make` runs only on an approval that this very call has redeemed."""
    routes = Api(line)
    if not obligation.has_ended:
        obligation = await routes.wait(obligation)
    if obligation.status != "approved" or obligation.call is None or obligation.call.status != "intended":
        return await _as_it_ended(line, obligation)
    try:
        approval = await routes.redeem(obligation, report_within=report_within)
    except ApiError as refusal:
        if refusal.status != 409:
            raise
        return await _as_it_ended(line, await routes.get_obligation(obligation))
    try:
        value = await make(approval)
    except BaseException as error:
        if not isinstance(error, Exception):
            line = line.with_patience(_WHILE_LEAVING)
        outcome: Outcome = "failed" if isinstance(error, NotDone) else "unknown"
        await _report(line, approval, outcome, None, f"{type(error).__name__}: {error}".removesuffix(": "))
        raise
    await _report(line, approval, *judge(value))
    return Made(value)


async def _as_it_ended(line: Line, obligation: Obligation) -> MadeEarlier:
    # Refused while the call is in doubt, so that its key goes on standing in the way of a repeat.
    with suppress(ApiError):
        await api.close(line, obligation)
    if obligation.status == "approved" and obligation.call and obligation.call.status == "done":
        return MadeEarlier(obligation.call.result, obligation.arguments or {})
    raise errors.of(obligation)


async def _report(line: Line, approval: Approval, outcome: Outcome, result: Any, message: str) -> None:
    """The call has been made, so nothing here may take its result from the caller."""
    try:
        result = values.plain(result, or_text=True)
        is_kept = len(json.dumps(result)) <= _LARGEST_RESULT
    except Exception:
        is_kept = False
    try:
        try:
            await Api(line).report(approval, outcome, result=result if is_kept else None, message=message[:2000])
        except ApiError as refusal:
            if refusal.status not in (400, 413, 422):
                raise
            await Api(line).report(approval, outcome)
    except ClientError as error:
        logger.error("What %s did could not be reported, so an operator will be asked: %s", approval.action, error)
