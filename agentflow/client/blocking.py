"""The client for plain code. Each of its methods is the asynchronous one, run to its end."""

import functools
from collections.abc import Callable, Coroutine
from datetime import timedelta
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

from agentflow.client import functions
from agentflow.client.api import Api, Awaited
from agentflow.client.asynchronous import PATIENCE, AsyncClient
from agentflow.client.functions import F, finish
from agentflow.client.line import BlockingLine, Line
from agentflow.client.terms import GateTerms

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(method: Callable[Concatenate[Api, P], Coroutine[Any, Any, T]]) -> Callable[Concatenate["Client", P], T]:
    def blocking(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(method(self._api, *args, **kwargs))

    functools.update_wrapper(blocking, method)
    return blocking


class Client:
    """`url` and `token` default to AGENTFLOW_URL and AGENTFLOW_TOKEN. It rides out an outage of up to `patience`."""

    def __init__(self, url: str | None = None, token: str | None = None, *, patience: timedelta = PATIENCE) -> None:
        self._lines = BlockingLine(url, token, patience), Line(url, token, patience)
        self._api = Api(self._lines[0])

    start = _blocking(Api.start)
    get_run = _blocking(Api.get_run)
    signal = _blocking(Api.signal)
    cancel = _blocking(Api.cancel)
    ask = _blocking(Api.ask)
    get_obligation = _blocking(Api.get_obligation)
    redeem = _blocking(Api.redeem)
    report = _blocking(Api.report)
    withdraw = _blocking(Api.withdraw)

    def wait(self, awaited: Awaited, timeout: timedelta | None = None) -> Awaited:
        """Until a run has ended or an obligation is settled. After `timeout`, it is given as it then is."""
        return finish(self._api.wait(awaited, timeout))

    def gate(self, **terms: Unpack[GateTerms]) -> Callable[[F], F]:
        """A decorator: each call waits for approval, and runs once, with the approved arguments, or raises."""
        return lambda function: functions.wrap(function, terms, self._lines, functions.wait_in_place)

    def close(self) -> None:
        finish(self._lines[0].close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


AnyClient = Client | AsyncClient | None


def lines_of(client: AnyClient) -> tuple[Line, Line]:
    """The blocking one, and the other. For adapters, whose `client` is by default the environment's."""
    return (client or Client())._lines
