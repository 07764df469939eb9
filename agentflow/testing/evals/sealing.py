"""Keeping a case from the world, and within its bounds.

The engine makes every call, precondition and reconcile through one `Caller`, and runs all of an author's code through
one `shielding.run`. Those two are replaced, so it does not matter which action it is, or when it was declared.
"""

import copy
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

from agentflow.agents.agent import Agent
from agentflow.engine.calls import calling, effects
from agentflow.engine.models import Effect
from agentflow.engine.transition import Transition
from agentflow.engine.worker import shielding
from agentflow.engine.worker.holding import Hold
from agentflow.engine.worker.leases import Lease
from agentflow.engine.worker.lending import RunScope
from agentflow.evals import checking, matching
from agentflow.evals.cases import Case, Stub
from agentflow.evals.matching import Difference
from agentflow.evals.values import shown
from agentflow.workflow.actions import Action
from agentflow.workflow.errors import NotDone, TryAgain
from audit import codec

_TRIES_AT_A_MODEL = 3
_FIRST_WAIT_SECONDS = 1.0
_GRACE_SECONDS = 1.0


class Stop(BaseException):
    """Ends a case wherever it stands. Neither the engine nor an author's `except Exception` catches it."""

    def __init__(self, why: Difference | None = None) -> None:
        self.why = why


class Seal:
    def __init__(self, case: Case, has_moved: Callable[[], bool]) -> None:
        self._case, self._has_moved = case, has_moved
        self._deadline = time.monotonic() + case.max_seconds
        self._used: set[int] = set()
        self._turns = 0
        self.trouble: str | None = None
        """Why a model could not be asked, which says nothing about the case."""

    @contextmanager
    def applied(self) -> Iterator[None]:
        def refuse(action: Action, *args: object, **kwargs: object) -> None:
            raise Stop(
                Difference("stubs", "every action to be called by the engine", f"a direct call to {action.name}")
            )

        with (
            mock.patch.object(calling, "Caller", self._caller),
            mock.patch.object(shielding, "run", self._timed(shielding.run)),
            mock.patch.object(Action, "__call__", refuse),
        ):
            yield

    def require_time(self) -> float:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise self._too_slow()
        return left

    def _too_slow(self) -> Stop:
        return Stop(Difference("max_seconds", f"an end within {self._case.max_seconds} s", "that the run went on"))

    def _timed(self, run: Callable[..., Any]) -> Callable[..., Any]:
        def interrupt(*_: object) -> None:
            raise self._too_slow()

        def timed(*args: Any, **kwargs: Any) -> Any:
            # With a grace, so that a model's request ends by its own timeout, and gets into the ledger.
            seconds, before = self.require_time() + _GRACE_SECONDS, signal.signal(signal.SIGALRM, interrupt)
            signal.setitimer(signal.ITIMER_REAL, seconds, _GRACE_SECONDS)
            try:
                return run(*args, **kwargs)
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                signal.signal(signal.SIGALRM, before)

        return timed

    def _caller(self, hold: Hold, lease: Lease, lent: RunScope, effect: Effect, action: Action) -> "_Caller | _Failure":
        if self.trouble or (self._case.ends_at_its_next_move and self._has_moved()):
            raise Stop
        stand_in = copy.copy(action)
        # By its function, since an author's action can have any name.
        if getattr(action.function, "__func__", None) is Agent._ask_model:
            self._count_turn(effect)
            vars(stand_in)["run"] = lambda arguments, key: self._ask_model(action, effect)
            return _Caller(hold, lease, lent, effect, stand_in)
        stub = self._stub_for(effect)
        if stub.has("error"):
            return _Failure(hold, stub)
        vars(stand_in).update(precondition=None, reconcile=None, metered=False, credentials=())
        vars(stand_in)["run"] = lambda arguments, key: checking.result_of(action, stub.result)
        return _Caller(hold, lease, lent, effect, stand_in)

    def _stub_for(self, effect: Effect) -> Stub:
        """The first that fits and has not been used, or else the last that fits."""
        arguments, stubs = codec.decode(effect.encoded_arguments), self._case.stubs
        named = [index for index, stub in enumerate(stubs) if stub.name == effect.action]
        if not (fitting := [index for index in named if matching.has_arguments(stubs[index].arguments, arguments)]):
            raise Stop(Difference("stubs", "a stub for every call", f"none for {effect.action} {shown(arguments)}"))
        index = next((each for each in fitting if each not in self._used), fitting[-1])
        # The engine comes twice for an approved call: to start it, and to make it.
        if effect.in_flight or stubs[index].has("error"):
            self._used.add(index)
        return stubs[index]

    def _count_turn(self, effect: Effect) -> None:
        self._turns += effect.in_flight and effect.attempts == 1
        if self._turns > (most := self._case.max_turns):
            raise Stop(
                Difference("max_turns", f"an end within {most} turn{'s' * (most != 1)}", "that the model went on")
            )

    def _ask_model(self, action: Action, effect: Effect) -> object:
        from agentflow.agents import providers

        try:
            with mock.patch.object(providers, "TIMEOUT_SECONDS", min(providers.TIMEOUT_SECONDS, self.require_time())):
                return action.run({}, effect.key)
        except Exception as error:
            left, tries = self._deadline - time.monotonic(), min(action.retry.attempts, _TRIES_AT_A_MODEL)
            asked = error.after.total_seconds() if isinstance(error, TryAgain) and error.after else 0
            wait = asked or _FIRST_WAIT_SECONDS * effect.attempts
            if isinstance(error, TryAgain) and effect.attempts < tries and wait < left:
                # The bench skips the engine's backoff, and a provider's clock is the real one.
                time.sleep(wait)
                raise
            self.trouble = shielding.describe(error)
            raise NotDone(self.trouble) from error


_Caller = calling.Caller


class _Failure:
    """Ends a call with any cause, such as a precondition's, which no action could raise."""

    def __init__(self, hold: Hold, stub: Stub) -> None:
        self._hold, self._stub = hold, stub

    def go_on(self) -> None:
        def end(t: Transition) -> None:
            effect = t.effect()
            (effects.fail if effect.attempts else effects.drop)(t, effect, self._stub.cause, self._stub.error)
            effects.conclude(t, effect)

        self._hold.commit(end)
