"""Start-up time, idle memory, and the delay after a decision. Exits with 1 if a target is missed."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.installation import AGENTFLOW, Installation, approve, pending

STARTS, DECISIONS, WARM_UP = 5, 200, 10
MB = 1_000_000
WORKFLOW = str(Path(__file__).with_name("stopwatch.py"))


def seconds_to_start(site: Installation) -> float:
    began = time.monotonic()
    site.launch("up", "--workflows", "agentflow.examples")
    took = time.monotonic() - began
    site.stop()
    return took


def milliseconds_to_run(*command: str) -> float:
    def once() -> float:
        began = time.monotonic()
        subprocess.run(command, check=True, capture_output=True)
        return 1000 * (time.monotonic() - began)

    return statistics.median(once() for _ in range(3 * STARTS))


def idle_memory(site: Installation) -> tuple[float, float]:
    """Proportional and resident megabytes, once the demo has done its sample work and been left alone."""
    time.sleep(15)
    sizes = [process.memory_full_info() for process in site.processes()]
    return sum(size.pss for size in sizes) / MB, sum(size.rss for size in sizes) / MB


def milliseconds_to_resume(site: Installation, *, with_call: bool) -> list[float]:
    """From just before the decision is sent over HTTP, to the first line of the next step."""
    starter, reviewer, delays = site.api("sample-operator"), site.api("sample-timekeeper"), []
    for _ in range(WARM_UP + DECISIONS):
        run = starter.post("/runs", json={"workflow": "stopwatch", "input": {"with_call": with_call}}).json()
        starter.get(f"/runs/{run['id']}", params={"wait": 30})
        [obligation] = pending(reviewer, run)
        sent_at = time.time()
        approve(reviewer, obligation).raise_for_status()
        # Asking at once would have the question compete with the worker for the machine.
        time.sleep(0.06)
        resumed_at = starter.get(f"/runs/{run['id']}", params={"wait": 30}).json()["state"]["resumed_at"]
        delays.append(1000 * (resumed_at - sent_at))
    return delays[WARM_UP:]


def main() -> int:
    rows: list[tuple[str, float, float | None, str]] = [
        ("import agentflow, median", milliseconds_to_run(sys.executable, "-c", "import agentflow"), 300, "ms"),
        ("agentflow --help, median", milliseconds_to_run(AGENTFLOW, "--help"), 300, "ms"),
    ]
    with tempfile.TemporaryDirectory() as folder, Installation(folder) as site:
        site.launch("demo", "--workflows", WORKFLOW)
        proportional, resident = idle_memory(site)
        rows += [("Idle demo, proportional", proportional, 600, "MB"), ("Idle demo, resident", resident, 600, "MB")]
        site.api("sample-timekeeper", "--role", "reviewer", "--group", "stopwatch")
        for name, with_call in [("Decision to next step", False), ("Decision, call, next step", True)]:
            delays = milliseconds_to_resume(site, with_call=with_call)
            rows.append((f"{name}, median", statistics.median(delays), 50, "ms"))
            rows.append((f"{name}, p95", statistics.quantiles(delays, n=20)[-1], None, "ms"))
        site.stop()
        rows.append(("Warm up, median", statistics.median(seconds_to_start(site) for _ in range(STARTS)), 10, "s"))
    for name, figure, target, unit in rows:
        print(f"{name:<36}{figure:8.1f} {unit:<3}" + (f" target: under {target}" if target else ""))
    return any(target is not None and figure >= target for _, figure, target, _ in rows)


if __name__ == "__main__":
    sys.exit(main())
