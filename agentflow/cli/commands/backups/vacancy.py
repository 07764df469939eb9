"""Whether any process of agentflow is still using the database."""

import time
from datetime import timedelta
from typing import Any

from agentflow.cli.commands.backups import catalog
from agentflow.cli.commands.backups.catalog import ask
from agentflow.engine import presence
from audit.encryption import holders

_CONNECTED = """
SELECT DISTINCT application_name FROM pg_stat_activity
WHERE datname = current_database() AND application_name LIKE 'agentflow [%] %' AND pid <> pg_backend_pid()
"""
_SILENT_AFTER = {"engine_process": presence.SILENT_AFTER, "audit_holder": timedelta(seconds=3 * holders.BEAT_SECONDS)}
_PAUSE_SECONDS = 0.1


def occupants() -> list[str]:
    """Each process keeps a connection open under its own name, or else, behind a pooler, has a heartbeat."""
    return sorted(name.partition("] ")[2] for (name,) in ask(_CONNECTED)) or _beating()


def _beating() -> list[str]:
    """The last heartbeat of a process that was killed is fresh for a while, so only a new one counts."""
    tables = _SILENT_AFTER.keys() & catalog.relations()

    def beats() -> set[tuple[Any, ...]]:
        recent = "SELECT name, seen_at FROM {} WHERE seen_at > now() - %s"
        return {beat for table in tables for beat in ask(recent.format(table), _SILENT_AFTER[table])}

    earlier = fresh = beats()
    give_up_at = time.monotonic() + max(_SILENT_AFTER.values()).total_seconds()
    while fresh and fresh <= earlier and time.monotonic() < give_up_at:
        time.sleep(_PAUSE_SECONDS)
        fresh = beats()
    return sorted({name for name, _ in fresh - earlier})
