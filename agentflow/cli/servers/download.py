"""Fetches releases such as `postgresql=18` from conda-forge into the cache.

It is a program of its own, so that it can be stopped at any moment and its memory does not stay with the supervisor.
Progress goes to standard error; the cause of a failure is one line on standard output.
"""

import asyncio
import fcntl
import os
import shutil
import signal
import sys
import time
from collections.abc import Coroutine, Sequence
from pathlib import Path

from rattler import Gateway, InstallerReporter, PrefixRecord, RepoDataRecord, VirtualPackage, install, solve
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from agentflow.cli.servers import cache
from agentflow.site.errors import cause_of

_SILENCE_SECONDS = 60


class _Reporter(InstallerReporter):
    """Adds the downloads of a release's packages up into one bar."""

    def __init__(self, progress: Progress, release: str) -> None:
        self._progress = progress
        self._bar = progress.add_task(f"Fetching {release.replace('=', ' ')}", total=None)
        self._sizes: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._received: dict[int, int] = {}
        self.heard_at = time.monotonic()

    def expect(self, records: Sequence[RepoDataRecord]) -> None:
        self._sizes = {record.name.normalized: record.size or 0 for record in records}
        self._show()

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        self._names[operation] = package_name
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._show()

    def on_populate_cache_complete(self, cache_entry: int) -> None:
        self._received[cache_entry] = self._sizes.get(self._names[cache_entry], 0)
        self._show()

    def on_link_complete(self, index: int) -> None:
        self._show()

    def _show(self) -> None:
        self.heard_at = time.monotonic()
        self._progress.update(self._bar, total=sum(self._sizes.values()), completed=sum(list(self._received.values())))


async def _solve(specs: list[str], scratch: Path, pinned: Sequence[RepoDataRecord] = ()) -> list[RepoDataRecord]:
    channel = os.environ.get("AGENTFLOW_CONDA_CHANNEL") or "conda-forge"
    gateway, machine = Gateway(scratch / "index"), VirtualPackage.detect()
    return await solve([channel], specs, gateway=gateway, pinned_packages=pinned, virtual_packages=machine)


async def _install(release: str, scratch: Path, reporter: _Reporter) -> None:
    records = await _solve([release], scratch)
    reporter.expect(records)
    await install(records, cache.prefix(release), scratch / "packages", reporter=reporter)


async def _extend(release: str, extension: str, scratch: Path, reporter: _Reporter) -> None:
    """It only adds files, since another home's server may be running from this very folder."""
    present = [PrefixRecord.from_path(path) for path in (cache.prefix(release) / "conda-meta").glob("*.json")]
    names = {record.name.normalized for record in present}
    added = [each for each in await _solve([release, extension], scratch, present) if each.name.normalized not in names]
    reporter.expect(added)
    await install([*present, *added], cache.prefix(release), scratch / "packages", reporter=reporter)


async def _unless_silent(work: Coroutine[None, None, None], reporter: _Reporter) -> None:
    """A slow network may take as long as it needs, but one that swallows requests may not."""
    installing = asyncio.create_task(work)
    while not installing.done():
        if time.monotonic() - reporter.heard_at > _SILENCE_SECONDS:
            raise TimeoutError(f"no answer for {_SILENCE_SECONDS} seconds")
        await asyncio.wait([installing], timeout=1)
    installing.result()


def fetch(releases: Sequence[str], progress: Progress) -> None:
    folder = cache.cache_folder()
    os.umask(0o022)  # Root's programs are run by another user.
    folder.mkdir(mode=0o755 if os.geteuid() == 0 else 0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        scratch = folder / "downloads"
        for release in releases:
            if not cache.is_complete(release):
                shutil.rmtree(cache.prefix(release), ignore_errors=True)
                reporter = _Reporter(progress, release)  # type: ignore[abstract]  # The other hooks are optional.
                asyncio.run(_unless_silent(_install(release, scratch, reporter), reporter))
                cache.mark_complete(release)
            if extension := cache.extension_due(release):
                _fetch_extension(release, extension, scratch, progress)
        shutil.rmtree(scratch, ignore_errors=True)


def _fetch_extension(release: str, extension: str, scratch: Path, progress: Progress) -> None:
    reporter = _Reporter(progress, extension)  # type: ignore[abstract]
    try:
        asyncio.run(_unless_silent(_extend(release, extension, scratch, reporter), reporter))
    except Exception as error:
        cache.mark_extension(release, extension, failed=True)
        warning = f"{extension} could not be fetched ({cause_of(error)}). A start after a day tries again."
        progress.console.print(warning, markup=False, highlight=False, soft_wrap=True)
    else:
        cache.mark_extension(release, extension, failed=False)


def main(releases: Sequence[str]) -> int:
    # Leaving by an exception lets the progress bar give the terminal its cursor back.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    console = Console(stderr=True)
    console.print(
        f"Fetching the servers from conda-forge, once, into {cache.cache_folder()}",
        markup=False,
        highlight=False,
        soft_wrap=True,
    )
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    try:
        with Progress(*columns, console=console, redirect_stdout=False) as progress:
            fetch(releases, progress)
    except KeyboardInterrupt:
        return 1
    except Exception as error:  # rattler's errors share no narrower base.
        print(cause_of(error), flush=True)
        return 1
    return 0


if __name__ == "__main__":
    # rattler's threads may still be calling into Python, which an orderly shutdown of the interpreter does not survive.
    os._exit(main(sys.argv[1:]))
