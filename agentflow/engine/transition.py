"""One commit of one run: its row, its events, effects and messages, changed in memory and then written together.

The same code serves two callers. A worker builds on the run that it holds in memory and commits in one statement,
guarded by the epoch and the trail's head. Everyone else, and a worker whose guard failed, builds on a locked row.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction

from agentflow.engine import doorbell, statements
from agentflow.engine.models import NEEDS_WORKER, Cost, Effect, Message, Run, Stand
from agentflow.engine.statuses import RUN_TRANSITIONS, Status
from audit import clock, codec, states
from audit.database import rows
from audit.models import Event
from audit.sensitive import masks
from audit.trails import Trail

_STATE_WRITTEN_AT_EVERY_STEP = 1024
_MOMENT = timedelta(seconds=1)
_KEEPING_URGENCY = (*NEEDS_WORKER, Stand.LIMIT, Stand.STOPPED, Stand.ONCE)


class NeedsLock(Exception):
    """This transition reads or writes other rows, so it must be built again on a locked run."""


class Overtaken(Exception):
    """The run's row is no longer the one that this transition was built on."""


class IllegalTransition(Exception):
    """The run's status does not allow this. The message is for whoever asked."""


class Transition(Trail[Run]):
    def __init__(self, run: Run, now: datetime, *, is_locked: bool) -> None:
        super().__init__(run, now)
        self.run = run
        self.is_locked = is_locked
        self.state: states.State | None = None
        """The run's state, where the caller knows it."""
        self.yielding = False
        """The worker is about to let go, so no call should start."""
        self.assumed: dict[str, statements.Condition] = {}
        """What this was built on without a look in the database. The commit fails unless it is still so."""
        self.has_compared = False
        """The worker has just tried to compare the database with its witness."""
        self.messages: list[Message] = []
        self.said: list[bytes] = []
        """What those messages hold, encoded."""
        self.costs: list[Cost] = []
        self._before = dict(vars(run))
        self._effects: dict[str, tuple[Effect, dict[str, Any] | None]] = {}
        self._change = b""
        self._noted: dict[str, Any] = {}

    def need_lock(self) -> None:
        if not self.is_locked:
            raise NeedsLock

    def take_staged(self) -> tuple[str, Mapping[str, Any], bytes]:
        """Each event names the step that the run is at after it."""
        # The row's word counts: whoever waited for its lock has read the key as it was before the wait.
        self.run.require_unerased()
        staged = self.run.step, self._noted, self._change
        if self._change:
            self.run.changed_seq = self.run.seq + 1
        self._change, self._noted = b"", {}
        return staged

    def stage_state(self, state: states.State) -> None:
        """Change the state with the next event."""
        if self.state is None or state.encoded != self.state.encoded:
            self._change, self.run.patched_bytes = states.describe_change(self.state, state, self.run.patched_bytes)
            self.state = state

    def stage_data(self, **data: Any) -> None:
        self._noted |= data

    def effect(self, effect_id: UUID | str | None = None) -> Effect:
        """One of the run's effects, by default that of the move under way. Changes to it are saved with the run."""
        name = str(effect_id or self.run.move["effect"])
        if name not in self._effects:
            self.track(rows.by_id(Effect, name))
        return self._effects[name][0]

    def track(self, effect: Effect) -> None:
        effect.run = self.run
        self._effects[str(effect.id)] = (effect, None if effect._state.adding else dict(vars(effect)))

    def tracked(self) -> list[Effect]:
        return [effect for effect, _ in self._effects.values()]

    def set_status(self, status: Status, *, not_before: datetime | None = None) -> None:
        run = self.run
        if status not in RUN_TRANSITIONS[run.status]:
            raise IllegalTransition(f"A run that is {run.status} cannot become {status}.")
        run.status, run.lease_until, run.not_before = status.value, None, not_before
        run.ring_at = (not_before or self.now + doorbell.PATIENCE) if status == Status.READY else None

    def end_backoff(self) -> None:
        run = self.run
        if run.not_before is not None:
            run.not_before, run.ring_at = None, run.ring_at and self.now

    def stand_at(self, stand: Stand | None) -> None:
        """Note where the run stands, and wake it or put it to sleep to match. A paused run stays paused."""
        run = self.run
        run.stand, run.attempts, run.wake_at, run.blocked_by_id = stand.value if stand else "", 0, None, None
        run.awaited_grant_id, run.stopped_by_id, run.limited_by = None, None, ""
        run.is_urgent = run.is_urgent and run.stand in _KEEPING_URGENCY
        if run.stand in NEEDS_WORKER:
            if run.status == Status.WAITING:
                self.set_status(Status.READY)
        else:
            run.idle_steps = 0
            if run.status == Status.RUNNING:
                self.set_status(Status.WAITING)

    def enter(self, step: str, **entry: Any) -> None:
        """Go on to a step, which will find `entry` in its context."""
        run = self.run
        left, run.step, run.move, run.lost_workers = run.step, step, {}, 0
        entry = {name: value for name, value in entry.items() if value is not None}
        run.entry_box = run.cipher.write(entry, "entry") if entry else None
        self.stand_at(None)
        # History has the result and the decision already. It is told where, so that a fork can find them.
        sources = {name: value for name, value in entry.items() if name not in ("result", "decision")}
        if "decision" in entry:
            sources["obligation"] = entry["decision"]["obligation"]
        self.append("step.entered", about=left, data={"entry": sources} if sources else None)
        run.entered_seq = run.seq

    def fail(self, cause: str, message: str, **detail: Any) -> None:
        # Operators read it, who may not read the state.
        error = {"message": masks.without_watched(message), **detail}
        self.set_status(Status.FAILED)
        self.run.cause, self.run.ending_box = cause, self.run.cipher.write(error, "ending")
        self.append("run.failed", about=cause, data=error)

    def take_failed_way(self, cause: str, message: str, **entry: Any) -> None:
        """The move surely did not happen. Go to its `failed=`, or fail so that a retry runs the step again."""
        if step := self.run.move["ways"].get("failed"):
            self.enter(step, error={"cause": cause, "message": message}, **entry)
        else:
            self.run.move = {"came_to_nothing": True, "was": self.run.move}
            self.stand_at(None)
            self.fail(cause, message)

    def write(self) -> None:
        assert not (self._change or self._noted), "What was staged needs an event to carry it."
        run = self.run
        # It is in an index, so a run that goes from step to step would otherwise add to every index each time.
        if not (run.status == self._before["status"] == Status.RUNNING and self.now < run.updated_at + _MOMENT):
            run.updated_at = self.now
        self._store_state()
        self._keep_watched()
        if run._state.adding:
            statements.start(run, self.events)
            return
        new = [effect for effect, was in self._effects.values() if was is None]
        changed = [(effect, was) for effect, was in self._effects.values() if was is not None]
        added = [*self.events, *self.messages, *new, *self.costs]
        now = statements.commit(run, self._before, added, changed, list(self.assumed.values()))
        if now is None:
            raise Overtaken
        self.now = now
        for effect in new:
            effect._state.adding = False
        if run.status == Status.READY != self._before["status"] and run.not_before is None:
            # One that is called from a limit's line keeps a place empty until a worker takes it.
            goes_first = run.is_urgent or bool(run.limited_by)
            transaction.on_commit(lambda: doorbell.ring(run.id, run.workflow, goes_first))

    def _keep_watched(self) -> None:
        """Of the sensitive values that an author's code has handled, the run keeps those that it stores anyway."""
        watched = masks.watched.get()
        if watched and any(each not in self.run.mask for each in watched.marked):
            stored = [self.state and self.state.value, self.recorded, list(map(codec.decode, self.said))]
            self.run.mark(watched.within(stored))

    def _store_state(self) -> None:
        run, state = self.run, self.state
        if state is None or run.changed_seq <= run.state_seq:
            return
        if run.status != Status.RUNNING or len(state.encoded) <= _STATE_WRITTEN_AT_EVERY_STEP:
            run.state_seq = run.changed_seq
            run.state_box = run.cipher.encrypt(state.encoded, f"state {run.state_seq}")

    def has_landed(self) -> bool:
        """After a lost connection: did this commit reach the database?"""
        last = self.events[-1] if self.events else None
        return last is not None and Event.objects.filter(trail=last.trail, seq=last.seq, hash=last.hash).exists()


class Aside(Trail[Run]):
    """Events of a locked run that leave alone `updated_at`, from which its retention periods are counted."""

    def take_staged(self) -> tuple[str, Mapping[str, Any], bytes]:
        return self.subject.step, {}, b""


Change = Callable[[Transition], None]
"""Builds a commit. It may be called again on a locked run, so it holds no author's code and keeps no state."""


def lock(run_id: UUID) -> Transition:
    """Lock a run until the caller's transaction ends."""
    run = rows.with_keyring(Run, run_id, lock=True)
    # Asked after the lock is held, so that deadlines are judged in the order in which commits happen.
    return Transition(run, clock.now(), is_locked=True)


@contextmanager
def changing(run_id: UUID) -> Iterator[Transition]:
    """Lock a run and commit what the block does to it. Without an event, nothing is written."""
    with transaction.atomic():
        transition = lock(run_id)
        yield transition
        if transition.events:
            transition.save()
