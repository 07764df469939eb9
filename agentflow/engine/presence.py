"""Which workers and schedulers are alive, by their heartbeats in the database."""

import os
import socket
import uuid
from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from django.db.models import QuerySet

from agentflow.engine.models import Process
from audit import release
from audit.clock import Now
from audit.seals import witness

WORKER, SCHEDULER = "worker", "scheduler"
BEAT_SECONDS = 2.0
SILENT_AFTER = timedelta(seconds=4 * BEAT_SECONDS)
_FORGOTTEN_AFTER = timedelta(hours=1)


class Presence:
    def __init__(self, role: str) -> None:
        self._id = uuid.uuid4()
        running = release.running()
        self._identity = {
            "role": role,
            "name": f"{socket.gethostname()}:{os.getpid()}",
            "version": running.get("agentflow", ""),
            "release": running.get("release", ""),
        }

    def beat(self, **facts: Any) -> None:
        try:
            facts["witness"] = witness.identity()
        except OSError:
            facts["witness"] = ""
        if not Process.objects.filter(id=self._id).update(seen_at=Now(), **facts):
            Process.objects.create(id=self._id, started_at=Now(), seen_at=Now(), **self._identity, **facts)

    def leave(self) -> None:
        Process.objects.filter(id=self._id).delete()


def live(role: str) -> QuerySet[Process]:
    return Process.objects.filter(role=role, seen_at__gt=Now() - SILENT_AFTER)


def newest_versions(workers: Iterable[Process]) -> dict[str, int]:
    """Of each workflow that any of them serves. A run of that version, or of an earlier one, will be taken."""
    return dict(sorted(each for worker in workers for each in worker.workflow_versions))


def forget_the_silent() -> None:
    Process.objects.filter(seen_at__lt=Now() - _FORGOTTEN_AFTER).delete()


def forget_this_host() -> None:
    """After a crash, the last heartbeats of dead processes would pass for readiness."""
    prefix = f"{socket.gethostname()}:"
    for process in Process.objects.filter(name__startswith=prefix):
        try:
            os.kill(int(process.name.removeprefix(prefix)), 0)
        except (ProcessLookupError, PermissionError):
            process.delete()


def what_is_missing() -> list[str]:
    """Empty when work can flow."""
    present = {
        "No worker is taking messages.": live(WORKER).filter(hearing=True).exists(),
        "No scheduler is running.": live(SCHEDULER).exists(),
    }
    return [problem for problem, is_present in present.items() if not is_present]
