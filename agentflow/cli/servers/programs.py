"""Finds the servers' programs: in the cache, else from conda-forge, else installed on this machine."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from agentflow.cli.servers import cache
from agentflow.cli.supervising.child import Program, describe_exit, last_line, python_module
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.errors import SetupError

# Package managers keep PostgreSQL off PATH, and a service's PATH may lack Homebrew.
USUAL_FOLDERS = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
    "opt/homebrew/bin",
    "usr/local/bin",
)


@dataclass(frozen=True)
class Need:
    """A server that a home needs."""

    title: str
    variable: str
    package: str
    major: int
    program: str
    find_installed: Callable[[], Path | None]
    has_run_before: bool

    @property
    def release(self) -> str:
        return f"{self.package}={self.major}"

    def find_cached(self) -> Path | None:
        return cache.prefix(self.release) / "bin" / self.program if cache.is_complete(self.release) else None


def locate(supervisor: Supervisor, needs: Sequence[Need]) -> dict[str, Path]:
    """The program of each server, by the name of its package."""
    found = {}
    for need in needs:
        # A home that has made do with an installed server does not try the network again at every start.
        if program := need.find_cached() or (need.find_installed() if need.has_run_before else None):
            found[need.package] = program
    missing = [need for need in needs if need.package not in found]
    wanted = [need for need in needs if need in missing or (need.find_cached() and cache.extension_due(need.release))]
    cause = _download(supervisor, wanted) if wanted else None
    for need in missing:
        if program := need.find_cached() or need.find_installed():
            found[need.package] = program
    if lacking := [need for need in missing if need.package not in found]:
        raise SetupError(
            f"{' and '.join(need.title for need in lacking)} could not be fetched from conda-forge ({cause}) "
            "or found on this machine: check the network, install what is missing, "
            f"or set {' and '.join(need.variable for need in lacking)}."
        )
    for need in missing:
        if not need.find_cached():
            print(f"{need.title} could not be fetched ({cause}), so {found[need.package]} serves.", file=sys.stderr)
    return found


def installed(name: str) -> Iterator[Path]:
    """Every program called `name` on PATH or in the usual places."""
    usual = [folder for pattern in USUAL_FOLDERS for folder in Path("/").glob(pattern)]
    for folder in [*map(Path, os.get_exec_path()), *usual]:
        if os.access(folder / name, os.X_OK) and (folder / name).is_file():
            yield (folder / name).absolute()


def _download(supervisor: Supervisor, needs: Sequence[Need]) -> str | None:
    """Fetch the servers into the cache. Returns the cause, if that fails."""
    log = supervisor.log("download")
    command = python_module("agentflow.cli.servers.download", *(need.release for need in needs))
    status = supervisor.finish(supervisor.start_job(Program("download", command, stdout=log)))
    return last_line(log) or f"the download {describe_exit(status)}" if status else None
