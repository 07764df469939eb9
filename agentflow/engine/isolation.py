"""Giving a run that has lost two workers a process of its own, so that if it is the killer, it kills nothing else.

Nobody can tell which of a dead worker's runs killed it, so they are all suspects. The worker never claims one. It
starts a process that does, and which outlives the worker, in case the killer is a run that is not yet suspected.
The two share a line: the process says at which epoch it holds the run, and the worker hangs up to make it drain.
"""

import logging
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection

from agentflow.engine import deploys, recovery, routines, runner
from agentflow.engine.holding import Hold
from agentflow.engine.leases import Leases
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Change, Transition
from audit.clock import Now
from audit.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

SUSPECT_AFTER = 2
"""Lost workers. One is nearly always a crash or a deploy, after which runs must go on at full speed."""
ROOM = 4

_TIME_TO_START = timedelta(seconds=10)
_LOOK_SECONDS = 0.25


class Isolation:
    """The worker's side."""

    def __init__(self, draining: threading.Event) -> None:
        self._draining = draining
        self._inside: set[UUID] = set()
        self._mutex = threading.Lock()

    @property
    def has_room(self) -> bool:
        return len(self._inside) < ROOM

    def advance(self, run_id: UUID, epoch: int) -> None:
        """Wait while a process advances the run. With no room, the run is left ready."""
        with self._mutex:
            if not self.has_room or run_id in self._inside:
                return
            self._inside.add(run_id)
        try:
            # Keeps other workers from starting one too, and spaces out the tries if processes cannot start.
            until = Now() + _TIME_TO_START
            if not deploys.claimable().filter(id=run_id, epoch=epoch).update(not_before=until, ring_at=until):
                return
            connection.close()
            held = self._hand_over(run_id, epoch)
        finally:
            self._inside.discard(run_id)
        left_running = Run.objects.filter(id=run_id, status=Status.RUNNING)
        if held is not None and left_running.filter(epoch=held).update(lease_until=Now()):
            recovery.reap(run_id)

    def _hand_over(self, run_id: UUID, epoch: int) -> int | None:
        """Until the process has ended. Gives the epoch at which it claimed the run, if it did."""
        line, theirs = socket.socketpair()
        with line:
            with theirs:
                words = ["advance-alone", str(run_id), str(epoch), str(theirs.fileno())]
                process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "agentflow", *words],
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                    start_new_session=True,
                )
            while process.returncode is None:
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_LOOK_SECONDS)
                if self._draining.is_set():
                    with suppress(OSError):
                        line.shutdown(socket.SHUT_WR)
            if process.returncode:
                logger.warning("The process that had run %s to itself ended with %s.", run_id, process.returncode)
            with suppress(BlockingIOError):
                return int(told) if (told := line.recv(32, socket.MSG_DONTWAIT)) else None
        return None


class _BriefHold(Hold):
    """Lets go after one step or one attempt at a call, which clears the run, so that the room is soon free again."""

    def commit(self, change: Change) -> None:
        def change_and_yield(t: Transition) -> None:
            has_call_to_start = t.run.stand == Stand.CALL and not t.effect().in_flight
            t.yielding = t.yielding or not has_call_to_start
            change(t)

        super().commit(change_and_yield)


def advance_alone(run_id: UUID, epoch: int, line: socket.socket) -> None:
    """The process's side."""
    line.set_inheritable(False)
    leases = Leases()
    signal.signal(signal.SIGTERM, lambda *_: leases.draining.set())

    def take_hold(run: Run, now: datetime, leases: Leases) -> Hold:
        with suppress(OSError):
            line.send(str(run.epoch).encode())
        return _BriefHold(run, now, leases)

    def work() -> None:
        with suppress(*DATABASE_LOST):
            # At the same epoch nobody has had the run since, so this ends the worker's reservation and no backoff.
            Run.objects.filter(id=run_id, epoch=epoch, status=Status.READY).update(not_before=None, ring_at=Now())
            if _has_hung_up(line):
                leases.draining.set()
            runner.advance(run_id, leases, take_hold)

    thread = threading.Thread(target=work, name="run", daemon=True)
    with routines.keeping(leases):
        thread.start()
        while thread.is_alive() and not leases.stuck:
            if _has_hung_up(line):
                leases.draining.set()
            thread.join(_LOOK_SECONDS)


def _has_hung_up(line: socket.socket) -> bool:
    waiting = select.poll()
    waiting.register(line, select.POLLIN)
    return bool(waiting.poll(0))
