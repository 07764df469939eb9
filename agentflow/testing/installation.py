"""The installation that tests use: real servers in a temporary home, whatever the environment names."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest import mock

import psycopg
from django.conf import settings
from django.db import connection

from agentflow.cli.servers import embedded_servers
from agentflow.site import bootstrap
from agentflow.site.configuration.home import Home
from agentflow.site.errors import SetupError

_SERVERS = ("DATABASE_URL", "REDIS_URL")
_KEPT = ("AGENTFLOW_CACHE", "AGENTFLOW_CONDA_CHANNEL", "AGENTFLOW_TEST_")
_is_temporary = False


def forget_other_installations() -> None:
    """Take out of the environment whatever could lead to a real database or home."""
    for name in list(os.environ):
        if name in _SERVERS or (name.startswith("AGENTFLOW_") and not name.startswith(_KEPT)):
            del os.environ[name]


@contextmanager
def temporary() -> Iterator[dict[str, str]]:
    """Start the servers and set Django up for them. Gives the variables by which another process can use them."""
    global _is_temporary
    if settings.configured:
        raise SetupError(
            f"Django is already set up in this process, with {settings.SETTINGS_MODULE or 'settings.configure()'}, "
            "and agentflow's tests need settings and a database of their own. Run them in a separate pytest command, "
            "with `-p no:django`, and start no run before the `agentflow` fixture."
        )
    with ExitStack() as stack:
        home = Home(stack.enter_context(tempfile.TemporaryDirectory(prefix="agentflow-tests-")))
        with mock.patch.dict(os.environ):
            forget_other_installations()
            servers = stack.enter_context(embedded_servers(home))
            with psycopg.connect(servers.database_url, autocommit=True) as owner:
                # Nothing here has to outlive the server, so no commit need wait for the disk.
                owner.execute("ALTER ROLE CURRENT_USER SET synchronous_commit = off")
            variables = {
                "AGENTFLOW_HOME": str(home.path),
                "DATABASE_URL": servers.database_url,
                "REDIS_URL": servers.redis_url,
            }
            os.environ.update(variables)
            bootstrap.configure()
        # Django has put the whole process into UTC, which the other tests did not ask for.
        time.tzset()
        stack.callback(connection.close_pool)  # type: ignore[attr-defined]
        _is_temporary = True
        yield variables


def require_temporary() -> None:
    if not _is_temporary:
        raise SetupError("This would damage a real database, so it works only under the `agentflow` fixture.")
