"""Trying every setting before a process starts, so that all the wrong ones are named at once. It needs no Django."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from agentflow.site.configuration import agent_settings, environment, variables
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError


def problems(*, in_depth: bool = True) -> list[str]:
    """A sentence for each wrong setting, naming its variable. It connects to nothing, and changes no file.

    Only `in_depth` does it load the models' libraries, which are large.
    """
    from agentflow.site.configuration import sign_in_settings, working_week

    variables.tidy()
    readers: list[Callable[[], object]] = [
        environment.database,
        environment.redis_url,
        environment.public_address,
        environment.trusted_proxies,
        environment.lease_seconds,
        environment.requests_per_minute,
        environment.worker_threads,
        lambda: os.environ.get("AGENTFLOW_MASTER_KEY") and environment.master_keys(Home(".")),
        *(partial(_check_folder, f"AGENTFLOW_{name}") for name in ("HOME", "WITNESS", "CACHE", "WORKFLOWS_DIR")),
        partial(environment.webhook_address, "AGENTFLOW_WITNESS_URL"),
        partial(variables.flag, "AGENTFLOW_DEMO"),
        environment.logging_configuration,
        working_week.week,
        working_week.zone,
        working_week.days_off,
        sign_in_settings.provider,
        sign_in_settings.requires_two_step,
        partial(agent_settings.check_model, in_depth=in_depth),
        partial(agent_settings.check_prices, in_depth=in_depth),
        agent_settings.check_embedding_folder,
        agent_settings.check_sandbox,
    ]
    found = []
    for reader in readers:
        try:
            reader()
        except SetupError as error:
            found.append(str(error))
    return found


def refuse_problems(*, in_depth: bool = False) -> None:
    """With all of them at once, and with any misspelling, which may be their cause."""
    if found := problems(in_depth=in_depth):
        raise SetupError("\n".join([*variables.misspellings(), *found]))


def _check_folder(name: str) -> None:
    """It may be missing, as long as no file is in its way."""
    if written := os.environ.get(name):
        try:
            path = Path(written).expanduser().absolute()
            nearest = next(each for each in (path, *path.parents) if each.exists())
        except (OSError, RuntimeError) as error:
            raise SetupError(f"{name} must be a folder, but {written!r} cannot be reached ({error}).") from None
        if not nearest.is_dir():
            raise SetupError(f"{name} must be a folder, but {nearest} is a file.")
