"""How long an approved call waits behind a batch, and what a provider with a limit sees. Exits with 1 on a miss."""

import argparse
import bisect
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.installation import Installation, approve, pending
from tests.support.waiting import until

WORKFLOWS = str(Path(__file__).with_name("provider.py"))
LIMIT = {"concurrency": 4, "rate": 10}
# A call reaches the provider some moments after the commit that the limit counts.
JITTER = 0.25
FILL = """
import sys
from django.db import transaction
from agentflow.site import bootstrap
from benchmarks.provider import batch
bootstrap.connect()
with transaction.atomic():
    for _ in range(int(sys.argv[1])):
        batch.start({"thinks_for": float(sys.argv[2])})
"""


def measure(folder: Path, size: int, decisions: int, thinks_for: float) -> dict[str, float]:
    """With two workers. A batch that thinks for long keeps every thread busy; one that does not fills the line."""
    log = folder / "provider.log"
    with Installation(folder, PROVIDER_LOG=str(log), PROVIDER_LIMIT=json.dumps(LIMIT)) as site:
        site.launch("up", "--workflows", WORKFLOWS).launch_other("worker")
        operator = site.api("sample-operator", "--role", "operator")
        reviewer = site.api("sample-reviewer", "--role", "reviewer", "--group", "finance")
        runs = [operator.post("/runs", json={"workflow": "payment"}).json() for _ in range(decisions)]
        until(lambda: len(pending(reviewer)) == decisions, "the requests")
        subprocess.run([sys.executable, "-c", FILL, str(size), str(thinks_for)], env=site.environment, check=True)
        until(log.exists, "the batch's first call", 60 + thinks_for)
        delays = []
        for run in runs:
            [obligation] = pending(reviewer, run)
            sent_at = time.time()
            approve(reviewer, obligation).raise_for_status()
            state = until(lambda run=run: _once_called(operator, run), "the approved call", 600)
            delays.append(state["called_at"] - sent_at)
        calls = sorted(tuple(map(float, line.split())) for line in log.read_text().splitlines())
        site.kill_everything()
    starts, ends = [began for began, _ in calls], sorted(ended for _, ended in calls)
    return {
        "median_wait": statistics.median(delays),
        "longest_wait": max(delays),
        "left_of_the_batch": size + decisions - len(calls),
        "most_at_once": max(index + 1 - bisect.bisect(ends, began) for index, began in enumerate(starts)),
        "most_a_second": max(bisect.bisect(starts, began + 1 - JITTER) - index for index, began in enumerate(starts)),
        "mean_a_second": len(calls) / (ends[-1] - starts[0]),
    }


def _once_called(operator, run):
    time.sleep(0.1)
    state = operator.get(f"/runs/{run['id']}").json()["state"]
    return state["called_at"] and state


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=10_000)
    size, missed = parser.parse_args().batch, False
    for title, thinks_for in (("The batch is in the provider's line", 0), ("The batch keeps every thread busy", 20)):
        with tempfile.TemporaryDirectory() as folder:
            found = measure(Path(folder), size, 20, thinks_for)
        print(title, *(f"  {name.replace('_', ' '):<20}{figure:10,.2f}" for name, figure in found.items()), sep="\n")
        missed |= found["most_at_once"] > LIMIT["concurrency"] or found["most_a_second"] > LIMIT["rate"]
        missed |= found["median_wait"] > 2
    return missed


if __name__ == "__main__":
    sys.exit(main())
