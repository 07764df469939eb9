"""A benchmark in parts, each on an installation of its own, that prints rows and exits with 1 on a miss."""

import signal
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psycopg

from tests.support.installation import Installation

Row = tuple[str, float, float | None, str]
"""What, the figure, what it must stay under, and the unit."""

_VARIABLES = {
    "AGENTFLOW_WORKFLOWS": "benchmarks.crowd,benchmarks.race.workflows",
    "PYTHONPATH": str(Path(__file__).parents[1]),
}


def query(site: Installation, statement: str, *values: Any) -> list[tuple[Any, ...]]:
    with psycopg.connect(site.home.running()["DATABASE_URL"], autocommit=True) as database:
        answer = database.execute(statement, values or None)
        return answer.fetchall() if answer.description else []


def main(*offered: Callable[[Installation], list[Row]]) -> None:
    # So that being told to stop also stops the installation.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    parts, names, has_missed = {part.__name__: part for part in offered}, sys.argv[1:], False
    if set(names) - set(parts):
        sys.exit(f"Name some of {', '.join(parts)}, or none for all.")
    for part in names or parts:
        with tempfile.TemporaryDirectory() as folder, Installation(folder, **_VARIABLES) as site:
            rows = parts[part](site.launch("up"))
        for name, figure, target, unit in rows:
            print(f"{name:<40}{figure:8.2f} {unit:<3}" + (f" target: under {target:.3g}" if target else ""), flush=True)
            has_missed |= target is not None and figure >= target
    sys.exit(has_missed)
