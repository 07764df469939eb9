"""One exchange with the API, repeated through an outage. A POST keeps its Idempotency-Key, so it is done once."""

import asyncio
import copy
import json
import logging
import os
import random
import time
import uuid
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import Any

import httpx2

from agentflow.client.errors import ApiError, ClientError, Unreachable

logger = logging.getLogger("agentflow.client")

HOLD_SECONDS = 50
"""Under the minute after which many proxies give up."""
_TIMEOUT = httpx2.Timeout(HOLD_SECONDS + 30, connect=10)
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=60)
_PASSING = (429, 502, 503, 504)
_FIRST_CONTACT_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 5


class Line:
    def __init__(self, url: str | None, token: str | None, patience: timedelta) -> None:
        self._url, self._token, self.patience = url, token, patience
        self._has_heard = False
        self._pools: dict[asyncio.AbstractEventLoop, httpx2.AsyncClient] = {}

    @cached_property
    def _options(self) -> dict[str, Any]:
        """Read at first use, so that a module with a gated function can be imported anywhere."""
        url = (self._url or os.environ.get("AGENTFLOW_URL", "")).strip().rstrip("/").removesuffix("/api/v1")
        token = (self._token or os.environ.get("AGENTFLOW_TOKEN", "")).strip().removeprefix("Bearer ")
        if not url.startswith(("http://", "https://")):
            raise ClientError("Set AGENTFLOW_URL, or pass url=, to an address such as https://agentflow.example.com.")
        if not (token.isascii() and token.isprintable() and token):
            raise ClientError("Set AGENTFLOW_TOKEN, or pass token=. `agentflow token add NAME` prints one.")
        try:
            base = httpx2.URL(f"{url}/api/v1")
        except httpx2.InvalidURL as error:
            raise ClientError(f"AGENTFLOW_URL cannot be used: {error}") from None
        return {
            "base_url": base,
            "headers": {"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            "timeout": _TIMEOUT,
            "limits": _LIMITS,
            # A proxy that the environment names would take this machine for its own.
            "trust_env": base.host not in ("localhost", "127.0.0.1", "::1"),
        }

    def with_patience(self, patience: timedelta) -> "Line":
        other = copy.copy(self)
        other.patience = patience
        return other

    async def exchange(self, path: str, body: Any = None, query: Mapping[str, Any] | None = None) -> Any:
        """A GET if there is a `query`, and otherwise a POST."""
        request: dict[str, Any] = {"method": "GET", "url": path, "params": query}
        if query is None:
            content = json.dumps(body, allow_nan=False).encode()
            request = {
                "method": "POST",
                "url": path,
                "content": content,
                "headers": {"Idempotency-Key": uuid.uuid4().hex},
            }
        seconds = self.patience.total_seconds()
        failing_since, pause = None, 0.1
        while True:
            asked_for = 0
            try:
                response = await self._send(request)
                if response.status_code not in _PASSING:
                    self._has_heard = True
                    return _read(response)
                why, asked_for = _detail(response), _retry_after(response)
            except httpx2.TransportError as error:
                why = str(error) or type(error).__name__
            if failing_since is None:
                failing_since = time.monotonic()
                logger.warning("agentflow at %s does not answer (%s). Trying again.", self._options["base_url"], why)
            # An address that has never answered is more likely wrong than down.
            allowed = seconds if self._has_heard else min(seconds, _FIRST_CONTACT_SECONDS)
            if (left := failing_since + allowed - time.monotonic()) <= 0:
                raise Unreachable(f"agentflow at {self._options['base_url']} does not answer: {why}")
            await self.pause(min(left, max(asked_for, pause * random.uniform(0.5, 1))))
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    async def _send(self, request: dict[str, Any]) -> httpx2.Response:
        """Connections belong to an event loop, and a program may run one loop after another."""
        if (loop := asyncio.get_running_loop()) not in self._pools:
            self._pools = {each: pool for each, pool in self._pools.items() if not each.is_closed()}
            self._pools[loop] = httpx2.AsyncClient(**self._options)
        return await self._pools[loop].request(**request)

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def close(self) -> None:
        if pool := self._pools.pop(asyncio.get_running_loop(), None):
            await pool.aclose()


class BlockingLine(Line):
    """None of its coroutines ever suspends, so the one client's code runs with no event loop too."""

    @cached_property
    def _pool(self) -> httpx2.Client:
        return httpx2.Client(**self._options)

    async def _send(self, request: dict[str, Any]) -> httpx2.Response:
        return self._pool.request(**request)

    async def pause(self, seconds: float) -> None:
        time.sleep(seconds)

    async def close(self) -> None:
        if pool := vars(self).pop("_pool", None):
            pool.close()


def _read(response: httpx2.Response) -> Any:
    if not response.is_success:
        raise ApiError(response.status_code, _detail(response))
    try:
        return response.json()
    except ValueError:
        raise ClientError(f"What answers at {response.url.host} is not agentflow's API. Check AGENTFLOW_URL.") from None


def _retry_after(response: httpx2.Response) -> int:
    """In seconds, as agentflow writes it. A proxy's date counts for nothing."""
    written = response.headers.get("Retry-After", "")
    return int(written) if written.isdecimal() else 0


def _detail(response: httpx2.Response) -> str:
    try:
        return str(response.json()["detail"])
    except (ValueError, LookupError, TypeError):
        return f"It answered {response.status_code}, and not as agentflow's API does. Check AGENTFLOW_URL."
