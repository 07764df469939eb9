"""Run the sandbox: python -m agentflow.examples.sandbox --port N --data DIR [--no-idempotency]."""

import argparse
import errno
import os
import signal
import sys
from pathlib import Path

from .journal import UnusableJournal
from .server import Sandbox


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m agentflow.examples.sandbox",
        description="A bank, an outbox and the examples' other outside systems. Needs AGENTFLOW_SANDBOX_KEY.",
    )
    parser.add_argument("--port", type=int, required=True, help="the port on 127.0.0.1, or 0 for any free one")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="where the sandbox keeps its records")
    parser.add_argument(
        "--no-idempotency",
        action="store_true",
        help="make the bank pay every request, even a repeat (also AGENTFLOW_SANDBOX_IDEMPOTENCY=off)",
    )
    options = parser.parse_args()
    key = os.environ.get("AGENTFLOW_SANDBOX_KEY", "").strip()
    if not key:
        sys.exit("Set AGENTFLOW_SANDBOX_KEY to a secret: the sandbox answers only those who send it.")
    idempotency = os.environ.get("AGENTFLOW_SANDBOX_IDEMPOTENCY", "").strip().lower() or "on"
    if idempotency not in ("on", "off"):
        sys.exit(f"AGENTFLOW_SANDBOX_IDEMPOTENCY must be on or off, not {idempotency}.")

    try:
        sandbox = Sandbox(
            options.port, options.data, key, honours_keys=idempotency == "on" and not options.no_idempotency
        )
    except UnusableJournal as error:
        sys.exit(str(error))
    except (OSError, OverflowError) as error:
        if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
            sys.exit(f"Port {options.port} is busy: give the sandbox another with --port.")
        sys.exit(f"The sandbox cannot start: {error}")

    # Whatever was acknowledged is already on disk, so stopping has nothing to finish.
    for stop in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop, lambda *_: sys.exit(0))
    with sandbox:
        if not options.port:
            print(f"The sandbox is at http://127.0.0.1:{sandbox.port}", file=sys.stderr, flush=True)
        sandbox.serve_forever()


if __name__ == "__main__":
    main()
