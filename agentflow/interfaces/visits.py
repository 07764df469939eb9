"""A request to MCP or A2A, for which no middleware of Django's runs: its caller, and its use of the database."""

import logging
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import TypeVar

from asgiref.sync import sync_to_async
from django.db import connection

from agentflow.accounts import tokens
from agentflow.accounts.models import Account
from agentflow.accounts.scopes import Scope
from agentflow.interfaces.problems import Problem
from agentflow.interfaces.rest.problems import problem_of, unauthenticated
from agentflow.live.listening import Listener

logger = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class Visit:
    token: str
    listener: Listener

    async def do(self, scope: Scope | None, work: Callable[[Account], T]) -> T:
        """The token is looked up each time, so that a wait ends with its right. Raises `Problem`, or what `Own` is."""
        return await sync_to_async(self._do, thread_sensitive=False)(scope, work)

    async def watch(
        self, scope: Scope, topic: object, read: Callable[[Account], T], seconds: float
    ) -> AsyncIterator[T]:
        """A reading now and after each hint, with no thread and no connection in between."""
        end = time.monotonic() + seconds
        while True:
            read_at = time.monotonic()
            yield await self.do(scope, read)
            if (left := end - time.monotonic()) <= 0 or self.listener.closing:
                return
            await self.listener.wait(str(topic), read_at, left)

    def _do(self, scope: Scope | None, work: Callable[[Account], T]) -> T:
        try:
            if (account := tokens.account_for(self.token)) is None:
                raise unauthenticated()
            if scope and not (account.token and account.token.allows(scope)):
                raise Problem(403, f"This token lacks the scope {scope}. Make one that has it.")
            return work(account)
        except Own:
            raise
        except Exception as error:
            raise _as_problem(error) from None
        finally:
            connection.close()


class Own(Exception):
    """A refusal that one protocol has a name for."""


def _as_problem(error: Exception) -> Problem:
    """The SDKs would send an exception's own text to the caller."""
    try:
        return problem_of(error)
    except Exception:
        logger.exception("A request could not be answered.")
        return Problem(500, "Something went wrong on the server. Its log says what.")
