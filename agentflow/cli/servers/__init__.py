"""A real PostgreSQL and a real Redis for whoever has not set DATABASE_URL or REDIS_URL."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from agentflow.cli.servers import postgres, programs, redis
from agentflow.cli.supervising.supervisor import Supervisor
from agentflow.site.configuration.home import Home

__all__ = ["Servers", "embedded_servers", "start_servers"]


@dataclass(frozen=True)
class Servers:
    """Where the servers are. Both addresses hold a password."""

    database_url: str = field(repr=False)
    redis_url: str = field(repr=False)


@contextmanager
def embedded_servers(home: Home) -> Iterator[Servers]:
    """Run the servers for the length of the block, holding the home's lock. One that dies is not restarted."""
    with Supervisor(home) as supervisor:
        yield start_servers(supervisor, os.environ)


def start_servers(supervisor: Supervisor, settings: Mapping[str, str]) -> Servers:
    """Start each server that `settings` gives no address for, and wait until it answers."""
    database_url, redis_url = settings.get("DATABASE_URL"), settings.get("REDIS_URL")
    needs = [] if database_url else [postgres.need(supervisor.home)]
    needs += [] if redis_url else [redis.need(supervisor.home)]
    found = programs.locate(supervisor, needs)
    return Servers(
        database_url or postgres.start(supervisor, found[postgres.PACKAGE]),
        redis_url or redis.start(supervisor, found[redis.PACKAGE]),
    )
