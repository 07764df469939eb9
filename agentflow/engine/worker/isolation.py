"""Giving a run that has lost two workers a process of its own, so that if it is the killer, it kills nothing else.

Nobody can tell which of a dead worker's runs killed it, so they are all suspects. The worker never claims one. It
starts a process that does, and which outlives the worker, in case the killer is a run that is not yet suspected.
A start costs seconds of CPU, so the process then takes the other suspects, one at a time, until none is waiting.

The two share a line. The worker names a run, the process says at which epoch it holds it and when it is free again,
and the worker hangs up to make it drain.
"""

import logging
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import closing, suppress
from datetime import datetime, timedelta
from uuid import UUID

from django.db import connection

from agentflow.engine import recovery
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.engine.transition import Change, Transition
from agentflow.engine.versions import deploys
from agentflow.engine.worker import routines, runner
from agentflow.engine.worker.holding import Hold
from agentflow.engine.worker.leases import Leases
from audit.clock import Now
from audit.database.outages import DATABASE_LOST

logger = logging.getLogger(__name__)

SUSPECT_AFTER = 2
"""Lost workers. One is nearly always a crash or a deploy, after which runs must go on at full speed."""
ROOM = 4

_TIME_TO_START = timedelta(seconds=10)
_LOOK_SECONDS = 0.25
_RIVALS = 16
"""How many of the first suspects are tried, since other processes reach for the same ones."""
_FREE = b"."


class Isolation:
    """The worker's side."""

    def __init__(self, draining: threading.Event) -> None:
        self._draining = draining
        self._processes = 0
        self._inside: set[UUID] = set()
        self._mutex = threading.Lock()

    @property
    def has_room(self) -> bool:
        return self._processes < ROOM

    def advance(self, run_id: UUID, epoch: int) -> None:
        """Wait while a process advances the run, and then the other suspects. With no room, the run is left ready."""
        with self._mutex:
            if not self.has_room:
                return
            self._processes += 1
        try:
            if self._reserve(run_id, epoch):
                with closing(_Process(self._draining)) as process:
                    turn: tuple[UUID, int] | None = run_id, epoch
                    while turn and self._hand_over(process, *turn):
                        turn = self._reserve_next()
        finally:
            with self._mutex:
                self._processes -= 1

    def _reserve(self, run_id: UUID, epoch: int) -> bool:
        """Keeps other workers from taking it too, and spaces out the tries if processes cannot start."""
        until = Now() + _TIME_TO_START
        unreserved = deploys.claimable().filter(id=run_id, epoch=epoch)
        return run_id not in self._inside and bool(unreserved.update(not_before=until, ring_at=until))

    def _reserve_next(self) -> tuple[UUID, int] | None:
        if self._draining.is_set():
            return None
        suspects = deploys.claimable().filter(lost_workers__gte=SUSPECT_AFTER).order_by("ring_at")
        return next((each for each in suspects.values_list("id", "epoch")[:_RIVALS] if self._reserve(*each)), None)

    def _hand_over(self, process: "_Process", run_id: UUID, epoch: int) -> bool:
        """Whether the process may have another. One that could not claim this run would only be given it again."""
        connection.close()
        self._inside.add(run_id)
        try:
            held, is_free = process.advance(run_id, epoch)
        finally:
            self._inside.discard(run_id)
        left_running = Run.objects.filter(id=run_id, status=Status.RUNNING)
        if held is not None and left_running.filter(epoch=held).update(lease_until=Now()):
            recovery.reap(run_id)
        return is_free and held is not None


class _Process:
    """The worker's end of the line."""

    def __init__(self, draining: threading.Event) -> None:
        self._draining = draining
        self._line, theirs = socket.socketpair()
        with theirs:
            self._popen = subprocess.Popen(
                [sys.executable, "-P", "-m", "agentflow", "advance-alone", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )

    def advance(self, run_id: UUID, epoch: int) -> tuple[int | None, bool]:
        """The epoch at which the process claimed the run, if it did, and whether it is free for another."""
        told = b""
        with suppress(OSError):
            self._line.sendall(f"{run_id} {epoch}\n".encode())
            while not told.endswith(_FREE):
                if self._draining.is_set():
                    self._hang_up()
                # A child that the author's code forked can keep the line open after the process has died.
                has_ended = self._popen.poll() is not None
                if _has_news(self._line, 0 if has_ended else _LOOK_SECONDS):
                    if not (news := self._line.recv(64)):
                        break
                    told += news
                elif has_ended:
                    break
        held, is_free = told.removesuffix(_FREE), told.endswith(_FREE)
        if not is_free:
            self._hang_up()
            if self._popen.wait():
                logger.warning("The process that had run %s to itself ended with %s.", run_id, self._popen.returncode)
        return int(held) if held else None, is_free

    def close(self) -> None:
        self._hang_up()
        self._popen.wait()
        self._line.close()

    def _hang_up(self) -> None:
        with suppress(OSError):
            self._line.shutdown(socket.SHUT_WR)


class _BriefHold(Hold):
    """Lets go after one step or one attempt at a call, which clears the run, so that the room is soon free again."""

    def commit(self, change: Change) -> None:
        def change_and_yield(t: Transition) -> None:
            has_call_to_start = t.run.stand == Stand.CALL and not t.effect().in_flight
            t.yielding = t.yielding or not has_call_to_start
            change(t)

        super().commit(change_and_yield)


def advance_alone(line: socket.socket) -> None:
    """The process's side."""
    line.set_inheritable(False)
    leases = Leases()
    signal.signal(signal.SIGTERM, lambda *_: leases.draining.set())

    def tell(news: bytes) -> None:
        with suppress(OSError):
            line.sendall(news)

    def take_hold(run: Run, now: datetime, leases: Leases) -> Hold:
        tell(str(run.epoch).encode())
        return _BriefHold(run, now, leases)

    def work(run_id: UUID, epoch: int) -> None:
        with suppress(*DATABASE_LOST):
            # At the same epoch nobody has had the run since, so this ends the worker's reservation and no backoff.
            Run.objects.filter(id=run_id, epoch=epoch, status=Status.READY).update(not_before=None, ring_at=Now())
            if _has_news(line):
                leases.draining.set()
            runner.advance(run_id, leases, take_hold)

    with routines.keeping(leases):
        while turn := _next_turn(line, leases.draining):
            thread = threading.Thread(target=work, args=turn, name="run", daemon=True)
            thread.start()
            while thread.is_alive() and not leases.stuck:
                # During a turn, the only news is that the worker has hung up.
                if _has_news(line):
                    leases.draining.set()
                thread.join(_LOOK_SECONDS)
            if thread.is_alive() or leases.draining.is_set():
                return
            tell(_FREE)


def _next_turn(line: socket.socket, draining: threading.Event) -> tuple[UUID, int] | None:
    said = b""
    with suppress(OSError):
        while not said.endswith(b"\n"):
            if _has_news(line, _LOOK_SECONDS):
                if not (news := line.recv(64)):
                    return None
                said += news
            elif draining.is_set():
                return None
        run_id, epoch = said.decode().split()
        return UUID(run_id), int(epoch)
    return None


def _has_news(line: socket.socket, seconds: float = 0) -> bool:
    waiting = select.poll()
    waiting.register(line, select.POLLIN)
    return bool(waiting.poll(seconds * 1000))
