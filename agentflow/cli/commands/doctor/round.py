"""The checks in their order. One that fails holds up only those that cannot do without what it checks."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress

import django
from django import db

from agentflow.cli.commands.doctor.finding import Finding, Level, ok, problem, skipped, warning
from agentflow.site import bootstrap
from agentflow.site.configuration import checking, environment, variables
from agentflow.site.errors import SetupError, cause_of

Check = Callable[[], Iterator[Finding]]
_VARIABLE = re.compile(r"\b(?:AGENTFLOW_OIDC_|AGENTFLOW_\w+|DATABASE_URL|REDIS_URL)")


def examine() -> Iterator[tuple[str, Finding]]:
    unmet: set[str] = set()
    """The variables that are wrong, and the checks that found a problem."""
    for finding in _run(lambda: _settings(unmet)):
        yield "settings", finding
    if "AGENTFLOW_HOME" in unmet:
        yield "the rest", skipped("Without the home, there is no telling which installation is meant.")
        return
    try:
        os.environ["DJANGO_SETTINGS_MODULE"] = bootstrap.SETTINGS
        django.setup()
    except SetupError as error:
        yield "settings", problem(str(error))
        return
    # The pool would report only that it had waited.
    db.connection.settings_dict.get("OPTIONS", {}).pop("pool", None)
    for name, check, needs in _checks():
        if lacking := [each for each in needs if each in unmet]:
            cause = lacking[0] if lacking[0].isupper() else f"the {lacking[0]}"
            yield name, skipped(f"Not until the problem with {cause} is mended.")
            continue
        for finding in _run(check):
            if finding.level == Level.PROBLEM:
                unmet.add(name)
            yield name, finding
    db.connection.close()


def _checks() -> list[tuple[str, Check, tuple[str, ...]]]:
    from agentflow.cli.commands.doctor import database, installation, surroundings

    reached = ("DATABASE_URL", "database")
    migrated = (*reached, "migrations")
    opened = (*migrated, "AGENTFLOW_MASTER_KEY", "master key")
    return [
        ("database", database.server, ("DATABASE_URL",)),
        ("migrations", database.migrations, reached),
        ("durability", database.durability, reached),
        ("connections", database.connections, reached),
        ("clock", database.clock, reached),
        ("master key", installation.master_key, (*reached, "AGENTFLOW_MASTER_KEY")),
        ("redis", surroundings.redis_server, ("REDIS_URL",)),
        ("witness", surroundings.witness_folder, ("AGENTFLOW_WITNESS",)),
        ("disk", surroundings.disk, ("AGENTFLOW_WITNESS",)),
        ("workflows", surroundings.workflow_code, ("AGENTFLOW_WORKFLOWS_DIR",)),
        ("address", surroundings.address, ("AGENTFLOW_URL", "AGENTFLOW_TRUSTED_PROXIES")),
        ("processes", installation.processes, migrated),
        ("history", installation.history, (*opened, "AGENTFLOW_WITNESS")),
        ("attention", installation.attention, opened),
        ("accounts", installation.accounts, migrated),
        ("mail", installation.mail, migrated),
        ("backups", installation.backups, ("AGENTFLOW_WITNESS",)),
    ]


def _settings(wrong: set[str]) -> Iterator[Finding]:
    """Takes each wrong one out of this process's environment, so that the other checks can go on."""
    # A home that cannot be used is among the problems.
    with suppress(SetupError):
        environment.adopt_running()
    yield from map(warning, variables.misspellings())
    for sentence in (problems := checking.problems()):
        yield problem(sentence)
        if named := _VARIABLE.search(sentence):
            wrong.add(named[0])
            is_family = named[0].endswith("_")
            for name in [name for name in os.environ if (name.startswith(named[0]) if is_family else name == named[0])]:
                del os.environ[name]
    if not problems:
        yield ok("None is wrong.")


def _run(check: Check) -> Iterator[Finding]:
    try:
        yield from check()
    except SetupError as error:
        yield problem(str(error))
    except Exception as error:
        yield warning(f"This could not be checked ({type(error).__name__}: {cause_of(error)}).")
