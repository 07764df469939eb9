"""Runs a home's child processes, restarts those that die or freeze, and stops them in order.

There is one thread, and a signal only sets a flag: children are looked after whenever the caller waits.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Self

from agentflow.cli.supervising import processes
from agentflow.cli.supervising.child import Child, Program, describe_exit, last_line
from agentflow.cli.supervising.processes import Process
from agentflow.cli.supervising.pulse import Pulse
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

DRAIN_SECONDS = 10
_CENSUS_SECONDS = 1


class Interrupted(Exception):
    """Raised out of a wait once the supervisor has been asked to stop."""


class Supervisor:
    """Entering takes the home's lock and ends a killed predecessor's orphans; leaving stops every child."""

    def __init__(self, home: Home, *, address: str = "", drain_seconds: float = DRAIN_SECONDS) -> None:
        self.home = home
        self._address = address
        self._drain_seconds = drain_seconds
        self._children: list[Child] = []
        self._resources = ExitStack()
        self._restarting = False
        self._stop_requested = False
        self._next_census = 0.0
        self._recorded: tuple[dict[str, int], list[Process]] | None = None

    def __enter__(self) -> Self:
        with ExitStack() as resources:
            resources.enter_context(self.home.lock(self._address))
            processes.end(processes.orphans(self.home), self._drain_seconds)
            self._record()
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._resources:
            for child in self._children:
                child.count_offspring()
            processes.end(self._processes(), self._drain_seconds)
            for child in self._children:
                child.collect()
            self._children.clear()
            if self.home.path.is_dir():
                self._record()

    @contextmanager
    def stopping_on_signals(self) -> Iterator[None]:
        """Turn SIGINT, SIGTERM and SIGHUP into a quiet end of the block, at its next wait."""
        numbers = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # Respects nohup.
            numbers.append(signal.SIGHUP)
        with ExitStack() as handlers, suppress(Interrupted):
            for number in numbers:
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: self.request_stop()))
            yield

    def request_stop(self) -> None:
        self._stop_requested = True

    def start_service(self, program: Program) -> Child:
        """Keep `program` running. Until `begin_restarting`, its end is a failure to start, and raises."""
        return self._start(program, is_service=True)

    def start_job(self, program: Program) -> Child:
        """Run `program` once, with empty logs; `finish` waits for it."""
        for log in filter(None, (program.stdout, program.stderr)):
            log.unlink(missing_ok=True)
        return self._start(program, is_service=False)

    def finish(self, job: Child) -> int:
        """Wait for a job, and return its exit status."""
        self.wait_until(lambda: job.status is not None)
        return job.popen.returncode

    def replace(self, services: Sequence[Child]) -> None:
        """Stop these as at the end, and start them again at once."""
        processes.end([each.process for each in services if each.status is None], self._drain_seconds)
        for each in services:
            each.popen.wait()
            each.collect()
            each.backoff = 0
            self._restart(each)

    def begin_restarting(self) -> None:
        self._restarting = True

    def wait_until(self, condition: Callable[[], bool], *, timeout: float | None = None, every: float = 0.02) -> bool:
        """Look after the children until `condition` holds. False if `timeout` seconds pass first."""
        started = time.monotonic()
        while True:
            self._look_after_children()
            if condition():
                return True
            if timeout is not None and time.monotonic() - started > timeout:
                return False
            time.sleep(every)

    def log(self, name: str) -> Path:
        return self.home.path / "logs" / f"{name}.log"

    def hold_open(self, folder: Path) -> int:
        """A descriptor of `folder` to hand to children, which stays valid through their restarts."""
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        self._resources.callback(os.close, descriptor)
        return descriptor

    def open_pulse(self, patience: float) -> Pulse:
        pulse = Pulse(patience)
        self._resources.callback(pulse.close)
        return pulse

    def end_strays(self) -> None:
        """End the children of this process that were started behind the supervisor's back, and theirs."""
        supervised = {process.pid for process in self._processes()}
        strays = [pid for pid in processes.children(os.getpid()) if pid not in supervised]
        family = [pid for stray in strays for pid in (stray, *processes.children(stray, recursive=True))]
        processes.end([Process.identify(pid, stop_signal=signal.SIGTERM) for pid in family], patience=1)

    def _start(self, program: Program, *, is_service: bool) -> Child:
        self._raise_if_stopping()
        try:
            child = Child(program, is_service=is_service)
        except OSError as error:
            raise SetupError(f"The {program.name} process could not be started ({error}).") from error
        self._children.append(child)
        self._record()
        return child

    def _raise_if_stopping(self) -> None:
        if self._stop_requested:
            raise Interrupted

    def _look_after_children(self) -> None:
        self._raise_if_stopping()
        for child in self._children:
            if child.collect() and child.is_service:
                self._report_end(child)
            elif child.is_due():
                self._restart(child)
            elif child.kill_if_frozen():
                _say(f"The {child.program.name} process is frozen; killing it.")
        if time.monotonic() >= self._next_census:
            self._next_census = time.monotonic() + _CENSUS_SECONDS
            for child in self._children:
                child.count_offspring()
        # A full disk must not take down what still runs. The next pass tries again.
        with suppress(SetupError):
            self._record()

    def _report_end(self, child: Child) -> None:
        program = child.program
        what = f"The {program.name} process {describe_exit(child.popen.returncode)}"
        if self._restarting:
            _say(f"{what}; restarting it.")
        elif program.stderr:
            raise SetupError(f"{what} while starting: see {program.stderr}, which ends {last_line(program.stderr)!r}.")
        else:
            raise SetupError(f"{what} while starting: see its output above.")

    def _restart(self, child: Child) -> None:
        try:
            child.start()
        except OSError as error:
            child.back_off()
            _say(f"The {child.program.name} process could not be started ({error}); trying again.")

    def _processes(self) -> list[Process]:
        living = [child.process for child in self._children if child.status is None]
        return living + [each for child in self._children for each in child.offspring]

    def _record(self) -> None:
        pids = {each.program.name: each.popen.pid for each in self._children if each.is_service and each.status is None}
        current = (pids, self._processes())
        if current != self._recorded:
            processes.record(self.home, *current)
            self._recorded = current


def _say(message: str) -> None:
    with suppress(OSError):  # Nobody may be reading any more.
        print(message, file=sys.stderr, flush=True)
