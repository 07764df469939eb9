"""Which processes can follow a rotation. Each names its master keys in its connections' `application_name`."""

import hashlib
import os
import socket
from contextlib import suppress
from pathlib import Path

from audit.masters import MasterKey, MasterKeys

_PREFIX = "agentflow"


def announcement(masters: MasterKeys, name: str = "") -> str:
    holds = [key.id for key in masters.held()[:2]] + _folder_of(masters)
    return f"{_PREFIX} [{','.join(holds)}] {name or f'{os.getpid()}@{socket.gethostname()}'}"[:63]


def without(key: MasterKey, masters: MasterKeys) -> list[str]:
    """The connected processes that neither started with the key nor read the same file as this one."""
    from django.db import connection

    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT DISTINCT application_name FROM pg_stat_activity"
            " WHERE datname = current_database() AND application_name LIKE %s AND pid <> pg_backend_pid()",
            [f"{_PREFIX} [%] %"],
        )
        announced = [name.removeprefix(f"{_PREFIX} [").split("] ", 1) for (name,) in cursor.fetchall()]
    enough = {key.id, *_folder_of(masters)}
    return sorted({name for holds, name in announced if enough.isdisjoint(holds.split(","))})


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
