"""A plugin that runs any part of the suite on other servers.

pytest -p tests.hosting.elsewhere --pgbouncer tests/engine
pytest -p tests.hosting.elsewhere --postgresql 15 tests/engine     # with Valkey
"""

from contextlib import ExitStack, contextmanager

import pytest

from agentflow.cli.servers import Servers, embedded_servers
from agentflow.testing import installation
from tests.hosting.servers import pgbouncer, postgresql_and_valkey


def pytest_addoption(parser):
    parser.addoption("--pgbouncer", action="store_true", help="connect through PgBouncer in transaction mode")
    parser.addoption("--postgresql", type=int, metavar="MAJOR", help="use this PostgreSQL, and Valkey")


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    @contextmanager
    def other_servers(home):
        with ExitStack() as stack:
            if major := config.getoption("postgresql"):
                servers = Servers(*stack.enter_context(postgresql_and_valkey(major, "pgvector")))
            else:
                servers = stack.enter_context(embedded_servers(home))
            if config.getoption("pgbouncer"):
                servers = Servers(stack.enter_context(pgbouncer(servers.database_url, size=50)), servers.redis_url)
            yield servers

    installation.embedded_servers = other_servers
