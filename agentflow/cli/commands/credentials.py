"""The commands for credentials. A value is never an argument, which other users of the machine could read."""

import sys
from argparse import Namespace

from agentflow.accounts.people import OWNER
from agentflow.cli import reading, terminal
from agentflow.engine.calls import credentials, grants
from agentflow.site.errors import SetupError
from agentflow.workflow.errors import InvalidInput
from audit.text import from_saved


def set_credential(options: Namespace) -> None:
    try:
        credentials.store(options.name, _read_value(), OWNER)
    except InvalidInput as error:
        raise _explained(error) from None
    print(f"The credential {options.name} is stored.")


def remove_credential(options: Namespace) -> None:
    try:
        credentials.remove(options.name, OWNER)
    except InvalidInput as error:
        raise _explained(error) from None
    print(f"The credential {options.name} is removed.")


def list_credentials(options: Namespace) -> None:
    reading.load_workflows()
    for each in grants.listed():
        source = "from the environment" if each.is_in_environment else "stored" if each.stored else "not set here"
        print(f"{each.name}: {source}; granted to {', '.join(each.granted_to) or 'no workflow'}")


def _read_value() -> str:
    if sys.stdin.isatty():
        return terminal.ask_secret("Value: ")
    if (text := from_saved(sys.stdin.buffer.read(4 * credentials.LONGEST + 4))) is None:
        raise SetupError("Standard input is not UTF-8 text. Store a binary key as base64.")
    return text


def _explained(error: InvalidInput) -> SetupError:
    return SetupError(f"{'. '.join(error.problems.values())}.")
