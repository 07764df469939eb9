"""Whether any process of agentflow is still using the database."""

import time

from agentflow.cli.backups import catalog
from agentflow.cli.backups.catalog import ask
from agentflow.engine.presence import SILENT_AFTER

_CONNECTED = """
SELECT DISTINCT application_name FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE 'agentflow [%] %' AND pid <> pg_backend_pid()
"""
_BEATING = "SELECT role || ' ' || name, seen_at FROM engine_process WHERE seen_at > audit_now() - %s"
_PAUSE_SECONDS = 0.1


def occupants() -> list[str]:
    """A web process has no heartbeat, but always a connection. Behind a pooler, only heartbeats can be relied on."""
    return sorted(name.partition("] ")[2] for (name,) in ask(_CONNECTED)) or _beating()


def _beating() -> list[str]:
    """The last heartbeat of a process that was killed is fresh for a while, so only a new one counts."""
    if "engine_process" not in catalog.relations():
        return []
    earlier = fresh = set(ask(_BEATING, SILENT_AFTER))
    give_up_at = time.monotonic() + SILENT_AFTER.total_seconds()
    while fresh and fresh <= earlier and time.monotonic() < give_up_at:
        time.sleep(_PAUSE_SECONDS)
        fresh = set(ask(_BEATING, SILENT_AFTER))
    return sorted(name for name, _ in fresh - earlier)
