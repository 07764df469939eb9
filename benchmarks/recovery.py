"""Recovery from a dead worker, and the cost of many waiting runs and of many children. Exits with 1 on a miss.

Name some of `death`, `waiting` and `children` to measure only those.
"""

import itertools
import os
import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import psutil
import psycopg

from tests.support.installation import Installation
from tests.support.waiting import until

LEASE, DEATHS, HELD = 15, 3, 50
WAITING, STARTED, WARM_UP, TICKS = 100_000, 10_000, 1_000, 200
CHILDREN, AT_ONCE = 10_000, 50
MB = 1_000_000
WORKFLOWS = str(Path(__file__).with_name("crowd.py"))

Row = tuple[str, float, float | None, str]

# Run beside the installation, as a user's script would be.
START_SLEEPERS = """
from django.db import transaction
from agentflow.site import bootstrap
from agentflow.workflow.definition import workflows
bootstrap.load_workflows()
for _ in range({count} // 100):
    with transaction.atomic():
        for _ in range(100):
            workflows.newest()["sleeper"].start({{}})
"""
COPY_SLEEPER = """
    INSERT INTO engine_run
    SELECT copy.* FROM (SELECT run FROM engine_run AS run WHERE stand = 'timer' LIMIT 1) AS one,
        generate_series(1, %s) AS n,
        jsonb_populate_record(one.run, jsonb_build_object('id', md5(n::text)::uuid)) AS copy
    RETURNING 1
"""
TIME_TICKS = """
import statistics, timeit
from agentflow.engine import scheduler
print(1000 * statistics.median(timeit.repeat(scheduler.tick, number=1, repeat={count})))
"""


def query(site: Installation, statement: str, *values: Any) -> list[tuple[Any, ...]]:
    with psycopg.connect(site.home.running()["DATABASE_URL"]) as database:
        return database.execute(statement, values).fetchall()


def python(site: Installation, code: str) -> str:
    finished = site.run("shell", "--verbosity", "0", "--command", code, seconds=900)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def death(site: Installation) -> list[Row]:
    """From SIGKILL to the first line of the last of its steps to begin again."""
    operator, delays = site.api("sample-operator", "--role", "operator"), []
    oldest = "SELECT min(lease_until) FROM engine_run"
    for _ in range(DEATHS):
        given = {"workflow": "watch", "input": {"folder": str(site.folder)}}
        runs = [operator.post("/runs", json=given).json()["id"] for _ in range(HELD)]
        until(lambda runs=runs: all((site.folder / run).exists() for run in runs), "the steps to begin")
        # Just after a renewal, which is the worst moment.
        [[before]] = query(site, oldest)
        until(lambda before=before: query(site, oldest)[0][0] > before, "a renewal")
        killed_at = time.time()
        os.kill(site.pid("worker"), signal.SIGKILL)
        ended = [operator.get(f"/runs/{run}", params={"wait": 50}).json() for run in runs]
        delays.append(max(run["state"]["resumed_at"] for run in ended) - killed_at)
    return [("Dead worker to last run, worst", max(delays), LEASE + 2, "s")]


def waiting(site: Installation) -> list[Row]:
    """The worker itself takes some of the runs to their sleep. The rest are copies of one's row, to save time."""
    worker = psutil.Process(site.pid("worker"))

    def measure() -> tuple[int, float, float]:
        while query(site, "SELECT FROM engine_run WHERE status IN ('ready', 'running') LIMIT 1"):
            time.sleep(1)
        time.sleep(5)
        return worker.num_threads(), worker.memory_info().rss / MB, float(python(site, TIME_TICKS.format(count=TICKS)))

    # Threads are made as work needs them, so first it gets more at once than it has threads.
    worker.suspend()
    python(site, START_SLEEPERS.format(count=WARM_UP))
    worker.resume()
    before = measure()
    python(site, START_SLEEPERS.format(count=STARTED))
    query(site, COPY_SLEEPER, WAITING - STARTED)
    after = measure()
    assert query(site, "SELECT count(*) FROM engine_run WHERE stand = 'timer'") == [(WARM_UP + WAITING,)]
    return [
        (f"Worker with {WARM_UP:,} waiting, threads", before[0], None, ""),
        (f"Worker with {WARM_UP:,} waiting, resident", before[1], None, "MB"),
        (f"Threads added by {WAITING:,} more", after[0] - before[0], 1, ""),
        (f"Memory added by {WAITING:,} more", after[1] - before[1], 10, "MB"),
        ("Scheduler's tick before, median", before[2], None, "ms"),
        ("Scheduler's tick after, median", after[2], None, "ms"),
    ]


def children(site: Installation) -> list[Row]:
    operator, began = site.api("sample-parent", "--role", "operator"), time.monotonic()
    run = operator.post("/runs", json={"workflow": "parent", "input": {"size": CHILDREN, "at_once": AT_ONCE}}).json()
    while run["status"] not in ("completed", "failed"):
        time.sleep(0.5)
        run = operator.get(f"/runs/{run['id']}").json()
    took = time.monotonic() - began
    assert run["state"]["is_in_order"], run
    # The parent's history is written under its lock, so it holds every start and end in their true order.
    kinds = query(site, "SELECT kind FROM audit_event WHERE trail = %s ORDER BY seq", run["id"])
    changes = [{"child.spawned": 1, "child.completed": -1}.get(kind, 0) for [kind] in kinds]
    assert changes.count(1) == changes.count(-1) == CHILDREN
    return [
        (f"{CHILDREN:,} children, start to end", took, None, "s"),
        (f"Most open at once, with at_once={AT_ONCE}", max(itertools.accumulate(changes)), AT_ONCE + 1, ""),
    ]


def main(names: list[str]) -> int:
    parts = {part.__name__: part for part in (death, waiting, children)}
    if set(names) - set(parts):
        sys.exit(f"Name some of {', '.join(parts)}, or none for all.")
    has_missed = False
    for part in names or parts:
        with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
            rows = parts[part](site.launch("up", "--workflows", WORKFLOWS))
        for name, figure, target, unit in rows:
            print(f"{name:<40}{figure:8.1f} {unit:<3}" + (f" target: under {target}" if target else ""), flush=True)
            has_missed |= target is not None and figure >= target
    return has_missed


if __name__ == "__main__":
    # So that being told to stop also stops the installation.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    sys.exit(main(sys.argv[1:]))
