"""How many requests one account, or the strangers at one address, may make. Each web process counts in its own memory.

Who is asking is known only once Django has answered. So the credential of each answer is remembered with its account,
and the next request that carries it can be refused before it costs a thread or a query.
"""

import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

VERDICT = "agentflow.verdict"
"""Where in the ASGI scope a request's verdict is."""

_MINUTE = 60.0
_REMEMBERED = 20_000
_STRANGERS_SHARE = 10


@dataclass
class Verdict:
    """What Django found out about a request."""

    account: int | None = None
    is_stranger: bool = False
    """Neither this nor an account if it was signed, or could not be checked."""


def _remember(memory: OrderedDict[Any, Any], key: Hashable, value: object) -> None:
    memory[key] = value
    memory.move_to_end(key)
    if len(memory) > _REMEMBERED:
        memory.popitem(last=False)


class Allowance:
    """A minute's requests may come at once, and are earned back evenly."""

    def __init__(self, per_minute: float, clock: Callable[[], float]) -> None:
        self._cost, self._clock = _MINUTE / max(1.0, per_minute), clock
        self._whole_at: OrderedDict[Hashable, float] = OrderedDict()

    def wait(self, who: Hashable) -> float:
        """Seconds until there is room for one more."""
        return max(0.0, self._whole_at.get(who, 0.0) - self._clock() + self._cost - _MINUTE - 1e-6)

    def spend(self, who: Hashable) -> None:
        now = self._clock()
        _remember(self._whole_at, who, min(max(self._whole_at.get(who, now), now) + self._cost, now + 2 * _MINUTE))


class Rates:
    """For the event loop's thread only."""

    def __init__(self, per_minute: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._accounts = Allowance(per_minute, clock)
        self._strangers = Allowance(per_minute / _STRANGERS_SHARE, clock)
        self._known: OrderedDict[bytes, int] = OrderedDict()

    def admit(self, credential: bytes, address: str) -> tuple[float, int | None]:
        """Seconds to wait, or 0; and the account that has been charged, if the credential is known."""
        if (account := self._known.get(credential)) is None:
            return self._strangers.wait(address), None
        if not (seconds := self._accounts.wait(account)):
            self._accounts.spend(account)
        return seconds, account

    def settle(self, credential: bytes, address: str, charged: int | None, verdict: Verdict) -> None:
        if verdict.is_stranger:
            self._known.pop(credential, None)
            self._strangers.spend(address)
        elif verdict.account is not None:
            if credential:
                _remember(self._known, credential, verdict.account)
            if charged != verdict.account:
                # Otherwise a new credential for each request would get round the account's limit.
                if self._accounts.wait(verdict.account):
                    self._strangers.spend(address)
                self._accounts.spend(verdict.account)
