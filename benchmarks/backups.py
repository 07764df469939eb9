"""`agentflow backup` and `restore` over 1,000,000 events, or as many as are named."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from agentflow.site import bootstrap
from agentflow.testing import installation
from benchmarks.verification import EVENTS, one_real_run, store_copies


def measure(variables: dict[str, str], *words: str) -> None:
    began, peak = time.monotonic(), 0
    with psutil.Popen(
        [sys.executable, "-m", "agentflow", *words], env=os.environ | variables, stdout=subprocess.DEVNULL
    ) as command:
        while command.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, command.memory_info().rss)
            time.sleep(0.05)
    assert command.returncode == 0
    print(f"{words[0]:<8} {time.monotonic() - began:5.1f} s, in {peak / 1e6:.0f} MB of memory")


def main() -> None:
    wanted = int(sys.argv[1]) if sys.argv[1:] else EVENTS
    with installation.temporary() as variables:
        bootstrap.connect(migrate=True)
        from agentflow.cli.commands.backups import catalog
        from audit.seals import sealing
        from tests.cli.backups.places import ask, empty_database

        run, url = one_real_run(), variables["DATABASE_URL"]
        store_copies(run, wanted // run.seq)
        sealing.seal()
        ask(url, "VACUUM ANALYZE")
        file = Path(variables["AGENTFLOW_HOME"], "benchmark.backup")
        measure(variables, "backup", str(file))
        with empty_database(url) as other:
            measure(variables | {"DATABASE_URL": other}, "restore", str(file), "--yes")
            assert ask(other, "SELECT count(*) FROM engine_run") == ask(url, "SELECT count(*) FROM engine_run")
        [(size,)] = ask(url, "SELECT pg_database_size(current_database())")
        print(catalog.in_words(catalog.counts()))
        print(f"The database has {size / 1e6:,.0f} MB, and the file {file.stat().st_size / 1e6:,.0f} MB")


if __name__ == "__main__":
    main()
