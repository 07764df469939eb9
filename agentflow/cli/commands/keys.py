"""The command `agentflow keys rotate`."""

import sys
from argparse import Namespace

from rich.console import Console

from agentflow.accounts.people import OWNER
from agentflow.site.errors import SetupError
from audit.database.outages import DATABASE_LOST
from audit.encryption import masters, rotation

_AGAIN = "Nothing is lost: run `agentflow keys rotate` again to finish."


def rotate(options: Namespace) -> int:
    try:
        with Console(stderr=True).status("Rotating") as status:
            outcome = rotation.rotate(OWNER, status.update)
    except (rotation.Refused, masters.Unusable) as refusal:
        raise SetupError(str(refusal)) from None
    except DATABASE_LOST:
        raise SetupError(f"The database was lost. {_AGAIN}") from None
    except KeyboardInterrupt:
        print(_AGAIN, file=sys.stderr)
        raise
    print(f"The master key is now {outcome.key_id}. Keyrings rewrapped: {outcome.rewrapped:,}.")
    for file in outcome.retired:
        print(f"Back up {file.with_name('master.key')} now. The old key is in {file}: only earlier backups need it.")
    if not outcome.retired:
        print(f"Take the old key out of {masters.VARIABLE}: only earlier backups need it.")
    if outcome.damaged:
        print(
            f"Keyrings that no key opens were left as they are: {len(outcome.damaged):,}, "
            f"such as {min(outcome.damaged)}. Run `agentflow audit verify`.",
            file=sys.stderr,
        )
    return 1 if outcome.damaged else 0
