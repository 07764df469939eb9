"""The record of a home's processes, and how to end them without ever hitting a stranger.

A pid is soon reused, so a process is known by its pid together with the moment it started.
"""

import json
import os
import signal
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import psutil

from agentflow.site.configuration.home import Home

_PIDS = "processes.json"
_LEDGER = "ledger.json"
_KILL_SECONDS = 5


@dataclass(frozen=True)
class Process:
    """One process, and how it is asked to stop. Higher tiers depend on lower ones, so they stop first."""

    pid: int
    birth: str | None
    tier: int = 0
    stop_signal: int = signal.SIGKILL

    @classmethod
    def identify(cls, pid: int, tier: int = 0, stop_signal: int = signal.SIGKILL) -> Self:
        return cls(pid, _birth(pid), tier, stop_signal)

    def is_alive(self) -> bool:
        return self.birth is not None and _birth(self.pid) == self.birth

    def send(self, signal_number: int) -> None:
        if self.is_alive():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(self.pid, signal_number)


def read_processes(home: Home) -> dict[str, int]:
    """The pid of each supervised process by name. One that awaits its restart is absent."""
    try:
        return dict(json.loads((home.path / _PIDS).read_text()))
    except FileNotFoundError:
        return {}


def record(home: Home, pids: Mapping[str, int], processes: Iterable[Process]) -> None:
    """Write down `pids` for people and tools, and `processes` for the next start, should this one be killed."""
    home.write(_LEDGER, json.dumps({"home": _identity(home), "processes": [asdict(each) for each in processes]}))
    home.write(_PIDS, json.dumps(dict(pids), indent=2) + "\n")


def orphans(home: Home) -> list[Process]:
    """What a killed supervisor of this home left running. Only the holder of the home's lock may ask."""
    try:
        ledger = json.loads((home.path / _LEDGER).read_text())
    except (FileNotFoundError, ValueError):  # A power cut may leave the file empty, but leaves no orphans.
        return []
    if ledger["home"] != _identity(home):  # A copy of a home lists the processes of the original.
        return []
    return [process for fields in ledger["processes"] if (process := Process(**fields)).is_alive()]


def end(processes: Sequence[Process], patience: float) -> None:
    """Ask each tier in turn to stop, and kill what is left of it after `patience` seconds."""
    for tier in sorted({process.tier for process in processes}, reverse=True):
        living = [process for process in processes if process.tier == tier and process.is_alive()]
        for process in living:
            process.send(process.stop_signal)
            process.send(signal.SIGCONT)  # A suspended process would sit out the wait.
        _await_end(living, patience)
        for process in living:
            process.send(signal.SIGKILL)
            kill_group(process.pid)
        _await_end(living, _KILL_SECONDS)


def kill_group(leader: int) -> None:
    """Kill whatever a process that has only just ended left in the process group that it led."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def children(pid: int, *, recursive: bool = False) -> list[int]:
    try:
        return [child.pid for child in psutil.Process(pid).children(recursive=recursive)]
    except psutil.Error:
        return []


def _await_end(processes: Sequence[Process], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while any(process.is_alive() for process in processes) and time.monotonic() < deadline:
        time.sleep(0.01)


def _identity(home: Home) -> str:
    status = home.path.stat()
    return f"{status.st_dev}:{status.st_ino}"


def _birth(pid: int) -> str | None:
    """When the process started, or None if it has ended, even if nobody has collected it yet."""
    try:
        if sys.platform == "linux":
            # psutil's start time is on the wall clock, and so moves whenever that is set.
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            state, threads, ticks = fields[0], int(fields[17]), int(fields[19])
            boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
            return None if state in b"ZX" and threads <= 1 else f"{boot}:{ticks}"
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else repr(process.create_time())
    except (OSError, IndexError, psutil.Error):
        return None
