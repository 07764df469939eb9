"""The command: python -m tests.chaos [--seed N] [--runs N] [--faults N] [--agents N] [--workers N] [--without …]."""

import argparse
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos import plan, system
from tests.chaos.sabotage import SABOTAGES
from tests.chaos.trial import Trial


def _at_least(least):
    def number(text):
        if int(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return int(text)

    return number


def _read_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.chaos",
        description="Runs an agentflow of its own under faults. Exits with 1 if the bank's ledger shows any harm.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=1, help="decides the runs, the votes and the order of faults")
    parser.add_argument("--runs", type=_at_least(1), default=1000, help="about five for each fault keep work in flight")
    parser.add_argument("--faults", type=_at_least(len(plan.OPENING)), default=200, help="11 include every kind")
    parser.add_argument("--agents", type=_at_least(0), default=0, help="agent runs beside those, to judge model calls")
    parser.add_argument("--workers", type=_at_least(2), default=3, help="worker processes")
    parser.add_argument("--without", choices=SABOTAGES, help="take a safeguard out of the workers, to see it fail")
    return parser.parse_args()


def main():
    options, began = _read_options(), time.monotonic()
    # Unwinding thaws what is frozen, and stops every process.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("Stopped before the verdict."))
    folder = Path(tempfile.mkdtemp(prefix="agentflow-chaos-"))
    sabotaged = f", without {options.without}" if options.without else ""
    print(f"Seed {options.seed}: {options.runs} runs, {options.faults} faults, {options.workers} workers{sabotaged}.")
    print(f"The logs, the database and the ledger are in {folder}, which is kept if this fails.", flush=True)
    with system.running(folder, options.workers, options.without) as running:
        report = Trial(running, options.seed, options.runs, options.faults, options.agents).run()
    print(f"{report}\nIt took {time.monotonic() - began:.0f} s.")
    if not report.exit_code:
        shutil.rmtree(folder)
    return report.exit_code


if __name__ == "__main__":
    sys.exit(main())
