"""A worker's hold on one run: what it knows of it, and how it commits."""

import time
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import TypeVar

from django.db import connection, transaction

from agentflow.engine import children, controls, transition
from agentflow.engine.models import Effect, Run
from agentflow.engine.obstacles import restores
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Change, NeedsLock, Overtaken, Transition
from agentflow.engine.worker.leases import Leases
from audit.database.outages import DATABASE_LOST
from audit.states import State

TIME_SLICE_SECONDS = 5.0
_RECONNECT_SECONDS = 0.25
_TRIES_WHILE_STOPPING = 10

T = TypeVar("T")


class LeaseLost(Exception):
    """The run was given to someone else, so this worker must not move it."""


class Hold:
    def __init__(self, run: Run, now: datetime, leases: Leases) -> None:
        self.run = run
        self.state: State | None = None
        self.effect: Effect | None = None
        """The effect of the move under way, as last committed."""
        self._epoch, self._seq = run.epoch, run.seq
        self._has_compared = False
        self._is_fresh = True
        self._draining = leases.draining
        self._slice_end = time.monotonic() + TIME_SLICE_SECONDS
        self._clock = now, time.monotonic()
        self._built_at = time.monotonic()

    @property
    def is_held(self) -> bool:
        return self.run.status == Status.RUNNING and self.run.epoch == self._epoch

    def has_stalled(self, for_longer_than: timedelta) -> bool:
        """Since the last commit was built, as when the process was frozen or the database slow."""
        return time.monotonic() - self._built_at > for_longer_than.total_seconds()

    def read_state(self) -> State:
        """Proven against history when this worker first needs it, which is before any step or call."""
        if self.state is None:
            self.state = self.persist(self.run.read_proven_state)
        return self.state

    def renew_slice(self) -> None:
        self._slice_end = max(self._slice_end, time.monotonic() + TIME_SLICE_SECONDS)

    def now(self) -> datetime:
        """The database's time, carried forward from its last answer to save a round trip."""
        then, read_at = self._clock
        return then + timedelta(seconds=time.monotonic() - read_at)

    def commit(self, change: Change) -> None:
        """Commit a change exactly once, waiting out a lost database. Holds no connection afterwards."""
        unanswered: list[Transition] = []

        def attempt() -> Transition:
            if self._is_fresh:
                try:
                    return self._commit_from_memory(change, unanswered)
                except (NeedsLock, Overtaken):
                    unanswered.clear()
            try:
                return self._commit_locked(change, unanswered)
            except restores.Unchecked:
                restores.keep_watch()
                self._has_compared = True
                return self._commit_locked(change, unanswered)

        t = self.persist(attempt)
        self._is_fresh, self._has_compared, self._seq = True, False, t.run.seq
        self.run, self.state, self._clock = t.run, t.state, (t.now, time.monotonic())
        self.effect = next((each for each in t.tracked() if str(each.id) == t.run.move.get("effect")), None)

    def persist(self, write: Callable[[], T]) -> T:
        """Try until the database answers, since only this thread knows the outcome. A stopping worker has a limit."""
        tries_left = _TRIES_WHILE_STOPPING
        while True:
            try:
                return write()
            except DATABASE_LOST:
                tries_left -= self._draining.is_set()
                if not tries_left:
                    raise
            finally:
                connection.close()
            time.sleep(_RECONNECT_SECONDS)

    def _commit_from_memory(self, change: Change, unanswered: list[Transition]) -> Transition:
        # On a busy worker the wait for one is long, and must not count as a stall.
        connection.ensure_connection()
        # Building changes the run in memory, so unless this commits, the next try must read it again.
        self._is_fresh = False
        t = Transition(self.run, self.now(), is_locked=False)
        if self.effect is not None:
            t.track(self.effect)
        unanswered.append(self._build(t, change))
        t.save()
        return t

    def _commit_locked(self, change: Change, unanswered: list[Transition]) -> Transition:
        with transaction.atomic():
            t = transition.lock(self.run.id)
            # An answer can be lost with the connection although its commit was not.
            if landed := next((each for each in unanswered if each.has_landed()), None):
                t.state = landed.state
                return t
            # A run that has gone backwards was restored from a backup, taken while this worker held it.
            if t.run.epoch != self._epoch or t.run.status != Status.RUNNING or t.run.seq < self._seq:
                raise LeaseLost
            unanswered.append(self._build(t, change))
            t.save()
            return t

    def _build(self, t: Transition, change: Change) -> Transition:
        self._built_at = time.monotonic()
        t.state, t.has_compared = self.state, self._has_compared
        t.yielding = self._draining.is_set() or time.monotonic() > self._slice_end
        change(t)
        controls.honour_interrupt(t)
        children.tell_parent(t)
        if t.run.status == Status.RUNNING:
            if t.yielding:
                t.set_status(Status.READY)
                # A decision puts a run ahead for one time slice, and no longer.
                t.run.is_urgent = t.run.is_urgent and time.monotonic() <= self._slice_end
            else:
                t.run.attempts = max(t.run.attempts, 1)
        return t
