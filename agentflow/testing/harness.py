"""What the `agentflow` fixture gives a test."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from agentflow.testing.handles import Run, S

if TYPE_CHECKING:
    from agentflow import Action, Decision, Workflow
    from agentflow.testing.bench import Bench

__tracebackhide__ = True
_Settled = Literal["approved", "rejected", "returned", "answered", "expired", "withdrawn"]


class Harness:
    """Each method that changes something then lets the engine work, until every run has ended or waits."""

    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def start(
        self,
        workflow: Workflow[S],
        input: S | Mapping[str, Any] | None = None,
        *,
        key: str | None = None,
        requested_by: str | None = None,
        labels: Mapping[str, str] | None = None,
        at: str | None = None,
        result: object = None,
        result_of: Action | Workflow[Any] | None = None,
        signal: str | None = None,
        error: str | None = None,
        decision: Decision | _Settled | None = None,
    ) -> Run[S]:
        """Start a run at its first step, or `at` another, with `input` as its state.

        That step finds `result`, `signal`, `error` and `decision` in its context. The result gets its type from the
        action or the child workflow that `result_of` names.
        """
        from agentflow.testing import seeding

        entry = seeding.entry(result, result_of, signal, error, decision, self.now)
        beginning = seeding.beginning(workflow, {} if input is None else input, at, entry)
        run_id = self._bench.start(workflow, beginning, key=key, requested_by=requested_by, labels=labels)
        return Run(self._bench, run_id, workflow.state)

    @property
    def runs(self) -> list[Run[Any]]:
        """Every run, oldest first."""
        return [Run(self._bench, run_id) for run_id in self._bench.run_ids()]

    def work(self) -> None:
        """Let the engine work, after the code under test has called `workflow.start` itself."""
        self._bench.work()

    @property
    def now(self) -> datetime:
        """The engine's time, which steps see as `ctx.now`."""
        return self._bench.now()

    def move_clock(self, duration: timedelta = timedelta(), /, **units: float) -> None:
        """Let time pass, as in `move_clock(days=2)`. Each timer and deadline on the way fires at its own time."""
        if not isinstance(duration, timedelta) or (duration := duration + timedelta(**units)) <= timedelta():
            raise ValueError("The clock only moves forwards, by a timedelta or as in move_clock(days=2).")
        self._bench.pass_time(duration)

    def stand_in(
        self,
        action: Action,
        function: Callable[..., Any] | None = None,
        *,
        reconcile: Callable[..., Any] | None = None,
        precondition: Callable[..., Any] | None = None,
    ) -> None:
        """Replace parts of an action until the test ends. Each takes those of the action's arguments that it names."""
        from agentflow.testing import stand_ins

        self._bench.stand_ins.enter_context(stand_ins.replacing(action, function, reconcile, precondition))

    def crash_everywhere(self, scenario: Callable[[], object], *, ignore: Collection[str] = ()) -> list[str]:
        """Play `scenario` with a crash at each boundary in turn, and fail unless it always ends as it does with none.

        Each round has an empty database. The scenario makes its own fake world, and returns what reached it. `ignore`
        names fields that may differ. Gives the boundaries that were tried.
        """
        from agentflow.testing import rounds

        return rounds.crash_everywhere(self._bench, scenario, [ignore] if isinstance(ignore, str) else ignore)
