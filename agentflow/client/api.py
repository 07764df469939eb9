"""The API's routes, as methods."""

import logging
import time
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, TypeVar, Unpack
from urllib.parse import quote

from agentflow.client import errors, values
from agentflow.client.errors import ApiError
from agentflow.client.line import HOLD_SECONDS, Line
from agentflow.client.records import Approval, Obligation, Run
from agentflow.client.terms import TIMEOUT, AskTerms

logger = logging.getLogger("agentflow.client")

Awaited = TypeVar("Awaited", Run, Obligation)
Outcome = Literal["done", "failed", "unknown"]

_STOPPED_SECONDS = 2


class Api:
    def __init__(self, line: Line) -> None:
        self._line = line

    async def start(
        self,
        workflow: str,
        input: Any = None,
        *,
        key: str | None = None,
        requested_by: str | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Run:
        """With a `key`, starting again gives the same run."""
        body = {"workflow": workflow, "input": input or {}, "key": key, "requested_by": requested_by, "labels": labels}
        return Run(**await self._line.exchange("/runs", values.plain(body)))

    async def get_run(self, run: Run | str) -> Run:
        """As it is now, by its id or its key."""
        return Run(**await self._line.exchange(_address("runs", run), query={}))

    async def signal(self, run: Run | str, name: str, payload: Any = None) -> Run:
        address = f"{_address('runs', run)}/signals/{quote(name, safe='')}"
        return Run(**await self._line.exchange(address, values.plain(payload)))

    async def cancel(self, run: Run | str) -> Run:
        return Run(**await self._line.exchange(f"{_address('runs', run)}/cancel", {}))

    async def ask(
        self, title: str, action: str, arguments: Mapping[str, Any] | None = None, **terms: Unpack[AskTerms]
    ) -> Obligation:
        """Put a call before reviewers. With a `key`, asking again gives the same obligation."""
        body: dict[str, Any] = {"title": title, "action": action, "arguments": arguments or {}, "timeout": TIMEOUT}
        body |= {**terms, "evidence": [values.block(each) for each in terms.get("evidence", ())]}
        for name in body.keys() & {"timeout", "valid_for"}:
            if not isinstance(span := body.pop(name), timedelta):
                raise TypeError(f"{name}= takes a timedelta, not {span!r}.")
            body[f"{name}_seconds"] = span.total_seconds()
        asked = Obligation(**await self._line.exchange("/obligations", values.plain(body)))
        groups = " or ".join(asked.reviewers)
        if asked.is_undecidable and not asked.has_ended:
            logger.warning("Too few people in %s can decide %s. Is the group's name right?", groups, asked.url)
        elif not asked.has_ended:
            logger.info("%s waits for %s: %s", action, groups, asked.url)
        return asked

    async def get_obligation(self, obligation: Obligation | str) -> Obligation:
        """As it is now."""
        return Obligation(**await self._line.exchange(_address("obligations", obligation), query={}))

    async def wait(self, awaited: Awaited, timeout: timedelta | None = None) -> Awaited:
        """Until a run has ended or an obligation is settled. After `timeout`, it is given as it then is."""
        end = None if timeout is None else time.monotonic() + timeout.total_seconds()
        address, query = (
            (_address("runs", awaited), {"until": "end"})
            if isinstance(awaited, Run)
            else (_address("obligations", awaited), {})
        )
        while True:
            seconds = HOLD_SECONDS if end is None else round(min(HOLD_SECONDS, max(0, end - time.monotonic())), 3)
            awaited = type(awaited)(**await self._line.exchange(address, query={**query, "wait": seconds}))
            if awaited.has_ended or (end is not None and time.monotonic() >= end):
                return awaited

    async def redeem(self, obligation: Obligation | str, *, report_within: timedelta | None = None) -> Approval:
        """Spend an approval. It waits while the stop switch is on. Raises `NotApproved`, `InDoubt` or `CallFailed`."""
        body = {"report_within_seconds": report_within.total_seconds()} if report_within else {}
        was_stopped = False
        while True:
            try:
                return Approval(**await self._line.exchange(f"{_address('obligations', obligation)}/redeem", body))
            except ApiError as refusal:
                if refusal.status == 409:
                    found = await self.get_obligation(obligation)
                    is_made = found.call is not None and found.call.status == "done"
                    raise (refusal if is_made else errors.of(found)) from None
                if refusal.status != 423:
                    raise
            if not was_stopped:
                logger.warning("The stop switch is on. The approved call waits until it is off.")
            was_stopped = True
            await self._line.pause(_STOPPED_SECONDS)

    async def report(
        self, approval: Approval | str, outcome: Outcome = "done", *, result: Any = None, message: str = ""
    ) -> Obligation:
        """Say what the redeemed call did. `unknown` puts it before an operator."""
        body = {"outcome": outcome, "result": values.plain(result, or_text=True), "message": message}
        return Obligation(**await self._line.exchange(f"{_address('obligations', approval)}/outcome", body))

    async def withdraw(self, obligation: Obligation | str) -> Obligation:
        """Take back a request, or give up an approval that has not been redeemed."""
        return Obligation(**await self._line.exchange(f"{_address('obligations', obligation)}/withdraw", {}))


async def close(line: Line, obligation: Obligation) -> None:
    await line.exchange(f"{_address('obligations', obligation)}/close", {})


async def announce(
    line: Line, action: str, arguments: Mapping[str, Any], labels: Mapping[str, str], *, refused: bool = False
) -> tuple[str, str]:
    """The verdict on a call that would be made unasked, and its reason."""
    body = {"action": action, "arguments": arguments, "labels": dict(labels), "refused": refused}
    answer = await line.exchange("/calls", body)
    return answer["verdict"], answer["reason"]


def _address(kind: str, named: Run | Obligation | Approval | str) -> str:
    return f"/{kind}/{quote(named if isinstance(named, str) else named.id, safe='')}"
