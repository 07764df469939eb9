"""Takes the medians of several rounds, and prints ratios. Above 1 means that agentflow is ahead."""

import argparse
import json
import signal
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from agentflow.cli.servers import embedded_servers
from agentflow.site.configuration.home import Home
from agentflow.testing.installation import forget_other_installations
from benchmarks.race import chart, rounds

OURS, TWO_WORKERS, PEERS = "agentflow", "agentflow, two workers", ("dbos", "langgraph")
# Storage comes first, while no table has free space from other work.
HEADLINE = {"storage": 1000, "steps": 1000, "runs": 1000, "resume": 100}
QUICK = HEADLINE | {"runs": 300, "resume": 30}
OTHER_SIZES = ["storage:100", "steps:100", "runs:100"]
OURS_ALONE = ["models:20", "models:200", "resume_by_http:100", "steps:10000"]
UNITS = {"steps": "steps/s", "runs": "runs/s", "storage": "bytes", "models": "s"}
TARGETS = {"steps": 2, "runs": 1.5, "resume": 1, "storage": 1 / 1.5}
AT_MOST = {"resume:100 p99": 50, "models:200": 3}


def race(servers, sizes, *, is_quick, count):
    """By row, and then by contender, the median."""
    works, figures = [f"{name}:{size}" for name, size in sizes.items()], defaultdict(lambda: defaultdict(list))
    if is_quick:
        # It counts in no other ratio.
        of_langgraph = [each for each in works if each.startswith(("steps", "runs"))]
    else:
        works = of_langgraph = [OTHER_SIZES[0], *works, *OTHER_SIZES[1:]]
    turns = {
        "dbos": lambda: rounds.of_a_peer(servers, "dbos", works),
        "langgraph": lambda: rounds.of_a_peer(servers, "langgraph", of_langgraph),
        OURS: lambda: rounds.of_agentflow(servers, works if is_quick else works + OURS_ALONE),
    }
    if not is_quick:
        turns[TWO_WORKERS] = lambda: rounds.of_agentflow(servers, [f"runs:{sizes['runs']}"], workers=2)
    for number in range(1, count + 1):
        for contender, take_turn in turns.items():
            measured = take_turn()
            print(f"Round {number}, {contender}: {measured}", file=sys.stderr, flush=True)
            for work, figure in measured.items():
                for part, value in figure.items() if isinstance(figure, dict) else [("", figure)]:
                    figures[f"{work} {part}".strip()][contender].append(value)
    return {row: {name: statistics.median(each) for name, each in by.items()} for row, by in figures.items()}


def headlines(medians, sizes):
    return {name: medians[f"{name}:{size}{' p50' * (name == 'resume')}"] for name, size in sizes.items()}


def ratios_of(rows):
    """Of throughput, against the faster peer. Of delay and bytes, against DBOS."""
    ahead = {name: rows[name][OURS] / max(rows[name][peer] for peer in PEERS) for name in ("steps", "runs")}
    ahead |= {name: rows[name]["dbos"] / rows[name][OURS] for name in ("resume", "storage")}
    return {name: round(ratio, 3) for name, ratio in ahead.items()}


def show(medians, ratios):
    contenders = (OURS, *PEERS, TWO_WORKERS)
    print(f"{'':<34}" + "".join(f"{name:>24}" for name in contenders))
    for row in sorted(medians):
        cells = (f"{medians[row][name]:,.1f}" if name in medians[row] else "" for name in contenders)
        print(f"{row:<24}{UNITS.get(row.partition(':')[0], 'ms'):<10}" + "".join(f"{cell:>24}" for cell in cells))
    for name, ratio in ratios.items():
        print(f"{name:<10}{ratio:6.2f}  target: {TARGETS[name]:.2f}, {'met' if ratio >= TARGETS[name] else 'MISSED'}")
    for row, most in AT_MOST.items():
        if row in medians:
            print(f"{row:<16}target: at most {most}, {'met' if medians[row][OURS] <= most else 'MISSED'}")


def main():
    parser = argparse.ArgumentParser("benchmarks/run.py", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the four ratios, with fewer runs and decisions")
    parser.add_argument("--json", action="store_true", help="print only the ratios, as one object")
    parser.add_argument("--rounds", type=int, default=3, choices=range(1, 100), metavar="N", help="default: 3")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the figures, as SVG")
    options = parser.parse_args()
    sizes = QUICK if options.quick else HEADLINE
    forget_other_installations()
    with tempfile.TemporaryDirectory() as folder, embedded_servers(Home(folder)) as servers:
        medians = race(servers, sizes, is_quick=options.quick, count=options.rounds)
    ratios = ratios_of(headlines(medians, sizes))
    if options.chart:
        options.chart.write_text(chart.draw(headlines(medians, sizes)))
    if options.json:
        print(json.dumps(ratios))
    else:
        show(medians, ratios)


if __name__ == "__main__":
    # So that being told to stop also stops the servers.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    main()
