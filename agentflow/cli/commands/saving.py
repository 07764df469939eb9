"""The command `agentflow save-case`."""

import sys
from argparse import Namespace
from contextlib import redirect_stdout

from agentflow.accounts.people import OWNER
from agentflow.engine import revealing
from agentflow.engine.models import Run
from agentflow.evals import saving
from agentflow.site import bootstrap
from agentflow.site.errors import SetupError
from audit.encryption.cipher import Unreadable
from audit.states import Diverged


def save_case(options: Namespace) -> None:
    if (run := Run.objects.select_related("keyring").filter(id=options.run).first()) is None:
        raise SetupError(f"There is no run {options.run}.")
    try:
        with redirect_stdout(sys.stderr):
            bootstrap.load_workflows()
            case = saving.save(run, options.at)
        for each in revealing.marked_in_family(run):
            revealing.record(each, OWNER)
    except (saving.Unsaved, Unreadable, Diverged) as error:
        raise SetupError(str(error)) from None
    sys.stdout.buffer.write(case.encode())
    print(saving.WARNING, file=sys.stderr)
