"""The command line. Each command's module is imported only when it is called, so that `--help` is instant."""

import gc
import importlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import NoReturn

from agentflow.cli.arguments import parser
from agentflow.site.errors import SetupError

_DJANGO_COMMANDS = ("check", "clearsessions", "dbshell", "makemigrations", "shell", "showmigrations")
# Django must be set up before these modules can be imported.
_USING_MODELS = (
    "accounts",
    "auditing",
    "credentials",
    "deciding",
    "evidence",
    "keys",
    "memory",
    "obligations",
    "privacy",
    "rules",
    "runs",
    "saving",
    "schedules",
    "seeding",
    "signing_in",
    "starting",
    "switch",
    "tokens",
)
# With Python's default, a tenth of a start goes on searching what was just imported for garbage.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    words = list(sys.argv[1:] if arguments is None else arguments)
    try:
        if words and words[0] in _DJANGO_COMMANDS:
            _run_django(words)
        options = parser().parse_args(words or ["--help"])
        module, function = options.handler.split(".")
        with _connected() if module in _USING_MODELS else nullcontext():
            sys.exit(getattr(importlib.import_module(f"agentflow.cli.commands.{module}"), function)(options))
    except SetupError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # Whoever read our output has what they wanted, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)


@contextmanager
def _connected() -> Iterator[None]:
    from agentflow.site import bootstrap
    from audit.database.outages import DATABASE_LOST

    bootstrap.connect()
    try:
        yield
    except DATABASE_LOST:
        raise SetupError(
            "The database was lost, so this may or may not have been done. Look, before you try again."
        ) from None


def _run_django(words: list[str]) -> NoReturn:
    from django.core.management import execute_from_command_line

    from agentflow.site import bootstrap
    from agentflow.site.configuration import environment

    if words[0] not in ("check", "makemigrations"):
        environment.require_servers()
    os.environ["DJANGO_SETTINGS_MODULE"] = bootstrap.SETTINGS
    importlib.import_module("agentflow.site.checks")
    execute_from_command_line(["agentflow", *words])
    sys.exit(0)
