"""Whether the same work costs more as there is more of it. Exits with 1 on a miss.

Name some of `waiting`, `length` and `children` to measure only those.
"""

import itertools
import statistics
import time

import psutil

from benchmarks.parts import Row, main, query
from tests.support.installation import Installation

WAITING, IDLE_SECONDS = (100_000, 1_000_000), 30
STEPS, CHILDREN, AT_ONCE = 10_000, 10_000, 50
MB, MOST_DEARER = 1_000_000, 1.5
COPY_SLEEPER = """
    INSERT INTO engine_run
    SELECT copy.* FROM (SELECT run FROM engine_run AS run WHERE stand = 'timer' LIMIT 1) AS one,
        generate_series(%s::int, %s::int) AS n,
        jsonb_populate_record(one.run, jsonb_build_object('id', lpad(n::text, 32, '0')::uuid)) AS copy
"""


def run_to_rest(site: Installation, workflow: str, given: dict, *, until_it_ends: bool = True) -> dict:
    operator = site.api(f"sample-{workflow}", "--role", "operator")
    run = operator.post("/runs", json={"workflow": workflow, "input": given}).json()
    while run["status"] not in ("completed", "failed", *([] if until_it_ends else ["waiting"])):
        time.sleep(0.5)
        run = operator.get(f"/runs/{run['id']}").json()
    return run


def idle(site: Installation) -> tuple[float, float, float]:
    """After a new start: the seconds that took, the worker's megabytes, and all processes' percent of a core."""
    query(site, "VACUUM ANALYZE")
    site.stop()
    began = time.monotonic()
    site.launch("up")
    took = time.monotonic() - began

    def seconds_used() -> float:
        return sum(sum(each.cpu_times()[:4]) for each in site.processes())

    time.sleep(5)
    before = seconds_used()
    time.sleep(IDLE_SECONDS)
    load = 100 * (seconds_used() - before) / IDLE_SECONDS
    return took, psutil.Process(site.pid("worker")).memory_info().rss / MB, load


def waiting(site: Installation) -> list[Row]:
    """One run goes to sleep for 30 days, and the others are copies of its row."""
    run_to_rest(site, "sleeper", {}, until_it_ends=False)
    measured = {1: idle(site)}
    for before, count in itertools.pairwise((1, *WAITING)):
        query(site, COPY_SLEEPER, before + 1, count)
        assert query(site, "SELECT count(*) FROM engine_run WHERE stand = 'timer'") == [(count,)]
        measured[count] = idle(site)
    return [
        (f"{what}, {count:,} waiting", figures[at], None if count == 1 else MOST_DEARER * measured[1][at], unit)
        for at, (what, unit) in enumerate([("Start", "s"), ("Worker's memory", "MB"), ("Idle load", "%")])
        for count, figures in measured.items()
    ]


def tenths(site: Installation, run: dict, kind: str, what: str) -> list[Row]:
    """The time from one such event to the next, over the first and the last tenth of them."""
    moments = query(site, "SELECT at FROM audit_event WHERE trail = %s AND kind = %s ORDER BY seq", run["id"], kind)
    gaps = [1000 * (b - a).total_seconds() for (a,), (b,) in itertools.pairwise(moments)]
    first, last = statistics.mean(gaps[: len(gaps) // 10]), statistics.mean(gaps[-len(gaps) // 10 :])
    return [(f"{what}, first tenth", first, None, "ms"), (f"{what}, last tenth", last, MOST_DEARER * first, "ms")]


def length(site: Installation) -> list[Row]:
    run = run_to_rest(site, "count", {"size": STEPS})
    assert run["state"]["total"] == STEPS, run
    return tenths(site, run, "step.entered", f"A step of {STEPS:,}")


def children(site: Installation) -> list[Row]:
    began = time.monotonic()
    run = run_to_rest(site, "parent", {"size": CHILDREN, "at_once": AT_ONCE})
    took = time.monotonic() - began
    assert run["state"]["is_in_order"], run
    # The parent's history is written under its lock, so it holds every start and end in their true order.
    kinds = query(site, "SELECT kind FROM audit_event WHERE trail = %s ORDER BY seq", run["id"])
    changes = [{"child.spawned": 1, "child.completed": -1}.get(kind, 0) for [kind] in kinds]
    assert changes.count(1) == changes.count(-1) == CHILDREN
    return [
        (f"{CHILDREN:,} children, start to end", took, None, "s"),
        (f"Most open at once, with at_once={AT_ONCE}", max(itertools.accumulate(changes)), AT_ONCE + 1, ""),
        *tenths(site, run, "child.completed", f"A child of {CHILDREN:,}"),
    ]


if __name__ == "__main__":
    main(waiting, length, children)
