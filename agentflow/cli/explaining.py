"""Turning a service's refusal into the one sentence with which a command gives up."""

import functools
from argparse import Namespace
from collections.abc import Callable

from agentflow.cli.terminal import one_line
from agentflow.engine.obstacles import stops
from agentflow.engine.transition import IllegalTransition
from agentflow.schedules import changing
from agentflow.site.errors import SetupError
from agentflow.workflow.errors import InvalidInput
from approvals.errors import Malformed, Refused
from audit.encryption.cipher import Erased, Unreadable
from audit.sensitive import screens
from audit.states import Diverged

Command = Callable[[Namespace], int | None]


def explained(command: Command) -> Command:
    @functools.wraps(command)
    def explaining(options: Namespace) -> int | None:
        with screens.screening() as screen:
            try:
                return command(options)
            except (InvalidInput, Malformed) as error:
                told = (f"{path}: {why}" if path else why for path, why in error.problems.items())
                # An author's validator may quote a value that the caller did not give.
                why = screen.text("; ".join(each.rstrip(".") for each in told) + ".")
            except (Refused, changing.Refused, stops.Refused, IllegalTransition, Erased) as error:
                why = str(error)
            except (Unreadable, Diverged) as error:
                why = f"{error} Run `agentflow audit verify`."
        raise SetupError(one_line(why))

    return explaining
