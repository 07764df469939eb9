"""The boundaries at which a process can die: before and after each commit and each call. One is made fatal."""

import inspect
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

from django.db import connection, connections

from agentflow.engine import statements
from agentflow.engine.worker import holding
from agentflow.testing.driving import Crash
from agentflow.workflow import scope
from agentflow.workflow.actions import Action
from agentflow.workflow.errors import NotDone
from audit.trails import Trail


@dataclass
class Attempts:
    """What really became of the attempts at one call, whatever the engine has recorded."""

    results: list[Any] = field(default_factory=list)
    repeatable: bool = False
    unknown: bool = False
    """One raised something that does not say whether it happened."""


class Boundaries:
    """Names each boundary that is passed, and raises `Crash` at the one with the index `fatal`."""

    def __init__(self, fatal: int | None = None) -> None:
        self.passed: list[str] = []
        self.calls: dict[str, Attempts] = {}
        """By idempotency key."""
        self.commits = 0
        self._fatal = fatal
        self._process: str | None = None
        self._uncommitted: list[str] = []

    @property
    def crashed_at(self) -> str | None:
        return self.passed[self._fatal] if self._fatal is not None and self._fatal < len(self.passed) else None

    @contextmanager
    def process(self, name: str) -> Iterator[None]:
        """Only what runs in here can die. The test's own code never does."""
        self._process = name
        try:
            yield
        finally:
            self._process = None

    @contextmanager
    def watching(self) -> Iterator[None]:
        database = connections["default"]
        hooks: list[tuple[object, str, Callable[..., Any]]] = [
            (Trail, "save", self._save),
            (statements, "claim", self._claim),
            (database, "commit", self._commit),
            (database, "rollback", self._rollback),
            (Action, "run", self._call),
        ]
        with ExitStack() as patches:
            for owner, name, hook in hooks:
                patches.enter_context(mock.patch.object(owner, name, _around(getattr(owner, name), hook)))
            # A worker that lets go when its time is up would add boundaries on a slow machine only.
            patches.enter_context(mock.patch.object(holding, "TIME_SLICE_SECONDS", float("inf")))
            yield

    def _pass(self, when: str, what: str) -> None:
        if self._process is not None:
            self.passed.append(f"{when} {self._process} {what}")
            if len(self.passed) - 1 == self._fatal:
                raise Crash

    def _committing(self, what: str, commit: Callable[[], Any]) -> Any:
        # An action that starts a run commits in the middle of its call, which is one piece to the engine.
        if scope.current.get() is not None:
            return commit()
        self._pass("before", what)
        answer = commit()
        self.commits += 1
        self._pass("after", what)
        return answer

    def _claim(self, real: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        return self._committing("claims the run", lambda: real(*args, **kwargs))

    def _save(self, real: Callable[..., None], trail: Trail[Any]) -> None:
        """Every change to a run is a trail's save: alone it is a commit, and otherwise part of one."""
        events = [_name(each.kind, each.step, each.about) for each in trail.events]
        if connection.in_atomic_block:
            real(trail)
            self._uncommitted += events
        else:
            self._committing(_commits(events), lambda: real(trail))

    def _commit(self, real: Callable[[], None]) -> None:
        events, self._uncommitted = self._uncommitted, []
        try:
            self._committing(_commits(events), real) if events else real()
        except Crash:
            # As the server does for a dead client. It also drops what Django meant to do after the commit.
            connection.rollback()
            raise

    def _rollback(self, real: Callable[[], None]) -> None:
        self._uncommitted = []
        real()

    def _call(self, real: Callable[..., Any], action: Action, arguments: Mapping[str, Any], key: str) -> Any:
        attempts = self.calls.setdefault(key, Attempts(repeatable=action.idempotent or action.read_only))
        what = f"calls {action.name}"

        @contextmanager
        def noting_errors() -> Iterator[None]:
            try:
                yield
            except BaseException as error:
                attempts.unknown |= not isinstance(error, NotDone)
                self._pass("after", what)
                raise

        def ended(result: Any) -> Any:
            attempts.results.append(result)
            self._pass("after", what)
            return result

        async def finish(work: Awaitable[Any]) -> Any:
            with noting_errors():
                result = await work
            return ended(result)

        self._pass("before", what)
        with noting_errors():
            returned = real(action, arguments, key)
        return finish(returned) if inspect.isawaitable(returned) else ended(returned)


def _around(real: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: hook(real, *args, **kwargs)


def _name(kind: str, step: str, about: str) -> str:
    if kind == "step.entered":
        return f"{kind} ({about} → {step})"
    return f"{kind} ({about if kind.startswith('effect.') else step})"


def _commits(events: list[str]) -> str:
    return f"commits {', '.join(dict.fromkeys(events))}"
