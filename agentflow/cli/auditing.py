"""The command `agentflow audit verify`."""

from argparse import Namespace

from rich.console import Console

from audit import verification


def verify(options: Namespace) -> int:
    try:
        with Console(stderr=True).status("Verifying") as status:
            tally = verification.verify(lambda tally: status.update(f"Verified {tally.events:,} events"))
    except verification.Fault as fault:
        print(f"The history is not whole. {fault}")
        return 1
    print(f"The history is whole: {tally.events:,} events in {tally.trails:,} trails.")
    return 0
