"""The command: python -m tests.cluster [--seed N] [--rate N] [--partitions SECONDS…] [--without …]."""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.chaos.plan import LEASE_SECONDS
from tests.cluster import network, system
from tests.cluster.trial import Trial

CANNOT_RUN_HERE = 77


def _read_options():
    parser = argparse.ArgumentParser(
        prog="python -m tests.cluster",
        description="Runs two web processes, two workers and two schedulers, each in a network namespace, through "
        "partitions and a rolling restart. Exits with 1 if the bank's ledger shows any harm or a fault did not bite, "
        f"and with {CANNOT_RUN_HERE} if namespaces cannot be made.",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    parser.add_argument("--seed", type=int, default=1, help="decides the runs and the votes")
    parser.add_argument("--rate", type=int, default=3, help="runs started each second")
    lengths = "how long each lasts. Connections outlive a short one, and are given up after 30 s"
    parser.add_argument("--partitions", type=int, nargs="+", default=[10, 40], metavar="SECONDS", help=lengths)
    sabotage = "to see it fail: `intent` has workers record a call only afterwards, and `cuts` leaves the links whole"
    parser.add_argument("--without", choices=["intent", "cuts"], help=sabotage)
    parser.add_argument("--in-hub", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.rate < 1 or min(options.partitions) < 3 * LEASE_SECONDS:
        parser.error(f"--rate must be at least 1, and a partition three leases, or {3 * LEASE_SECONDS} seconds")
    return options


def _build_and_enter():
    began = time.monotonic()
    with network.built() as hosts:
        folder = Path(tempfile.mkdtemp(prefix="agentflow-cluster-"))
        print(f"The hosts are the network namespaces {hosts.name}-*.")
        print(f"The logs, the database and the ledger are in {folder}, which is kept if this fails.", flush=True)
        system.prepare(folder)
        again = [sys.executable, "-m", "tests.cluster", *sys.argv[1:], "--in-hub", hosts.name, folder]
        with subprocess.Popen(hosts.on(network.HUB, *again), start_new_session=True) as hub:
            try:
                hub.wait()
            finally:
                hub.terminate()
                hub.wait()
    print(f"It took {time.monotonic() - began:.0f} s.")
    if not hub.returncode:
        shutil.rmtree(folder)
    return 1 if hub.returncode else 0


def _try_in_hub(options):
    name, folder = options.in_hub
    with system.running(Path(folder), network.Network(name), options.without == "intent" and "intent") as running:
        report = Trial(running, options.seed, options.rate, options.partitions, cuts=options.without != "cuts").run()
    print(report)
    return report.exit_code


def main():
    options = _read_options()
    # Unwinding stops every process, and removes the namespaces.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: sys.exit("Stopped before the verdict."))
    try:
        return _try_in_hub(options) if options.in_hub else _build_and_enter()
    except network.Unavailable as reason:
        print(reason)
        return CANNOT_RUN_HERE


if __name__ == "__main__":
    sys.exit(main())
