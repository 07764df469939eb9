"""Which processes can follow a rotation. Each names its master keys in its connections' `application_name`.

Behind a pooler, that name is only that of whoever used a connection last. Such a process keeps a row fresh instead.
"""

import hashlib
import os
import socket
import uuid
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import psycopg
from django.db import connection

from audit.encryption.masters import MasterKey, MasterKeys

BEAT_SECONDS = 4
_SILENT_AFTER = timedelta(seconds=4 * BEAT_SECONDS)
_PREFIX = "agentflow"
# In SQL, since the database's backend imports this module before there are any models.
_BEAT = """
WITH forgotten AS (
    DELETE FROM audit_holder WHERE id IN (
        SELECT id FROM audit_holder WHERE seen_at < now() - %(silent)s AND id <> %(id)s FOR UPDATE SKIP LOCKED
    )
)
INSERT INTO audit_holder (id, name, holds, seen_at) VALUES (%(id)s, %(name)s, %(holds)s, now())
ON CONFLICT (id) DO UPDATE SET seen_at = now()
"""

_id = uuid.uuid4()
_is_pooled = False


def notice_pooler() -> bool:
    """Call it before this process's first query. It connects past Django's pool, and so raises psycopg's errors."""
    global _is_pooled
    params: dict[str, Any] = connection.get_connection_params() | {"application_name": _PREFIX, "autocommit": True}
    with psycopg.connect(**params) as probe:
        # A pooler greets its clients with a number of its own making.
        _is_pooled = probe.execute("SELECT pg_backend_pid()").fetchone() != (probe.info.backend_pid,)
    return _is_pooled


def is_pooled() -> bool:
    return _is_pooled


def announcement(masters: MasterKeys, name: str = "") -> str:
    holds = "" if _is_pooled else f"[{_holds(masters)}] "
    return f"{_PREFIX} {holds}{name or _own_name()}"[:63]


def beat(masters: MasterKeys) -> None:
    with connection.cursor() as cursor:
        values: dict[str, Any] = {"id": _id, "name": _own_name(), "holds": _holds(masters), "silent": _SILENT_AFTER}
        cursor.execute(_BEAT, values)


def leave() -> None:
    with connection.cursor() as cursor:
        cursor.execute("DELETE FROM audit_holder WHERE id = %s", [_id])


def without(key: MasterKey, masters: MasterKeys) -> list[str]:
    """The connected processes that neither started with the key nor read the same file as this one."""
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT DISTINCT application_name FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name LIKE %s AND pid <> pg_backend_pid()",
            [f"{_PREFIX} [%] %"],
        )
        announced = [name.removeprefix(f"{_PREFIX} [").split("] ", 1) for (name,) in cursor.fetchall()]
        silence: list[Any] = [_SILENT_AFTER]
        cursor.execute("SELECT holds, name FROM audit_holder WHERE seen_at > now() - %s", silence)
        announced += cursor.fetchall()
    enough = {key.id, *_folder_of(masters)}
    return sorted({name for holds, name in announced if enough.isdisjoint(holds.split(","))})


def _own_name() -> str:
    return f"{os.getpid()}@{socket.gethostname()}"


def _holds(masters: MasterKeys) -> str:
    return ",".join([key.id for key in masters.held()[:2]] + _folder_of(masters))


def _folder_of(masters: MasterKeys) -> list[str]:
    """Equal in containers that share a volume, and different for a copy of the file anywhere else."""
    machine = socket.gethostname()
    with suppress(OSError):
        machine = Path("/proc/sys/kernel/random/boot_id").read_text()
    with suppress(OSError):
        if masters.file:
            folder = masters.file.resolve().parent.stat()
            return [hashlib.sha256(f"{machine} {folder.st_dev} {folder.st_ino}".encode()).hexdigest()[:6]]
    return []
