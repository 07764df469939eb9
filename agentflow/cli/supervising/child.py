"""One supervised process: how it is started, what it leaves behind, and when it is due to start again."""

import signal
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path
from typing import IO, Any

from agentflow.cli.supervising import processes
from agentflow.cli.supervising.processes import Process
from agentflow.cli.supervising.pulse import Pulse

_FIRST_BACKOFF_SECONDS = 0.1
_LONGEST_BACKOFF_SECONDS = 5
_STEADY_SECONDS = 10
_LOG_BYTES = 10_000_000


class Tier(IntEnum):
    """The order of stopping, highest first: a draining worker still needs everything below it."""

    SERVER = 1
    SANDBOX = 2
    OUTLIVING = 3
    APP = 4


@dataclass(frozen=True)
class Program:
    """How to start and stop one child. An output with no file named is the supervisor's own."""

    name: str
    command: Sequence[str]
    environment: Mapping[str, str] | None = None
    tier: Tier = Tier.APP
    stop_signal: signal.Signals = signal.SIGTERM
    stdin: str | None = None
    stdout: Path | None = None
    stderr: Path | None = None
    popen_options: Mapping[str, Any] = field(default_factory=dict)
    before_start: Callable[[], None] | None = None
    # Its children leave its process group, so they are recorded one by one.
    detaches_children: bool = False
    # Those that have left it are meant to go on if it dies, and are stopped only when everything is.
    is_outlived: bool = False
    # If it stops, the process is killed, and so restarted.
    pulse: Pulse | None = None


def python_module(module: str, *arguments: str) -> list[str]:
    """The command that runs `module`, with -P so that the working directory cannot shadow a package."""
    return [sys.executable, "-P", "-m", module, *arguments]


def last_line(log: Path) -> str:
    return log.read_text(errors="replace").strip().rpartition("\n")[2].strip()


def describe_exit(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


class Child:
    """A program under supervision: a service, which is restarted, or a job, which runs once."""

    def __init__(self, program: Program, *, is_service: bool) -> None:
        self.program = program
        self.is_service = is_service
        self.status: int | None = None
        self.backoff = 0.0
        self.offspring: list[Process] = []
        self.start()

    def start(self) -> None:
        program = self.program
        if program.before_start:
            program.before_start()
        if program.pulse:
            program.pulse.reset()
        with ExitStack() as files:
            self.popen = subprocess.Popen(
                program.command,
                env=program.environment,
                stdin=subprocess.DEVNULL if program.stdin is None else subprocess.PIPE,
                stdout=files.enter_context(_open_log(program.stdout)) if program.stdout else None,
                stderr=files.enter_context(_open_log(program.stderr)) if program.stderr else None,
                # Ctrl-C then reaches the supervisor alone, which passes it on in order.
                start_new_session=True,
                **program.popen_options,
            )
        self.status = None
        self.changed_at = time.monotonic()
        self.process = Process.identify(self.popen.pid, program.tier, program.stop_signal)
        if self.popen.stdin and program.stdin is not None:
            with suppress(BrokenPipeError), self.popen.stdin as stdin:
                stdin.write(program.stdin.encode())

    def count_offspring(self) -> None:
        if self.program.detaches_children and self.status is None:
            # Those already known are kept: once their parent is dead, they are no longer its children.
            known = {process.pid: process for process in self.offspring if process.is_alive()}
            ending = (Tier.OUTLIVING, signal.SIGTERM) if self.program.is_outlived else ()
            found = [Process.identify(pid, *ending) for pid in processes.children(self.popen.pid) if pid not in known]
            self.offspring = [*known.values(), *found]

    def kill_if_frozen(self) -> bool:
        """Whether it has just done so. A frozen process could not act on a gentler signal."""
        pulse = self.program.pulse
        if self.status is not None or pulse is None or not pulse.has_stopped():
            return False
        pulse.reset()
        self.process.send(signal.SIGKILL)
        return True

    def collect(self) -> bool:
        """Whether the process has just ended. If so, what it left behind is ended too."""
        if self.status is not None or self.popen.poll() is None:
            return False
        self.status = self.popen.returncode
        processes.kill_group(self.popen.pid)
        if not self.program.is_outlived:
            processes.end(self.offspring, patience=0)
            self.offspring = []
        if time.monotonic() - self.changed_at > _STEADY_SECONDS:
            self.backoff = 0
        self.back_off()
        return True

    def back_off(self) -> None:
        self.changed_at = time.monotonic()
        self.backoff = min(max(2 * self.backoff, _FIRST_BACKOFF_SECONDS), _LONGEST_BACKOFF_SECONDS)

    def is_due(self) -> bool:
        return self.is_service and self.status is not None and time.monotonic() >= self.changed_at + self.backoff


def _open_log(log: Path) -> IO[bytes]:
    log.parent.mkdir(mode=0o700, exist_ok=True)
    if log.exists() and log.stat().st_size > _LOG_BYTES:
        log.replace(log.with_suffix(".old"))
    return log.open("ab")
