"""Recovery from a dead worker. Exits with 1 on a miss."""

import os
import signal
import time

from benchmarks.parts import Row, main, query
from tests.support.installation import Installation
from tests.support.waiting import until

LEASE, DEATHS, HELD = 15, 3, 50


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


if __name__ == "__main__":
    main(death)
