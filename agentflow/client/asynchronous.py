"""The client for code that runs in an event loop."""

from collections.abc import Callable
from datetime import timedelta
from typing import Self, Unpack

from agentflow.client import functions
from agentflow.client.api import Api
from agentflow.client.functions import F
from agentflow.client.line import BlockingLine, Line
from agentflow.client.terms import GateTerms

PATIENCE = timedelta(minutes=15)


class AsyncClient(Api):
    """`url` and `token` default to AGENTFLOW_URL and AGENTFLOW_TOKEN. It rides out an outage of up to `patience`."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: timedelta = PATIENCE) -> None:
        self._lines = BlockingLine(url, token, patience), Line(url, token, patience)
        super().__init__(self._lines[1])

    def gate(self, **terms: Unpack[GateTerms]) -> Callable[[F], F]:
        """A decorator: each call waits for approval, and runs once, with the approved arguments, or raises."""
        return lambda function: functions.wrap(function, terms, self._lines, functions.wait_in_place)

    async def close(self) -> None:
        for line in self._lines:
            await line.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
