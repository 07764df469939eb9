"""Runs that failed for want of a migration go on by themselves, once a worker has the code for them."""

import time
from contextlib import suppress
from uuid import UUID

from agentflow.engine.models import Run
from agentflow.engine.repairs import retrying
from agentflow.engine.statuses import Status
from agentflow.engine.transition import IllegalTransition
from agentflow.engine.versions import preflight
from audit.models import SYSTEM

# While older workers overlap with this one, they may fail the run again.
_SECONDS_BETWEEN_TRIES = 30.0
_BATCH = 200


class Reviver:
    def __init__(self) -> None:
        self._misfits: set[tuple[UUID, int]] = set()
        """By id and `seq`. A process's code never changes, so each is looked at once."""
        self._tried: dict[UUID, float] = {}

    def look(self) -> None:
        stopped = Run.objects.filter(status=Status.FAILED, cause="no_migration")
        seen = set(stopped.values_list("id", "seq"))
        self._misfits &= seen
        self._tried = {
            run_id: at for run_id, at in self._tried.items() if time.monotonic() - at < _SECONDS_BETWEEN_TRIES
        }
        due = [run_id for run_id, _ in seen - self._misfits if run_id not in self._tried]
        for start in range(0, len(due), _BATCH):
            for run, obstacle in preflight.survey(stopped.filter(id__in=due[start : start + _BATCH])):
                if obstacle and obstacle.cause != "changed":
                    self._misfits.add((run.id, run.seq))
                    continue
                self._tried[run.id] = time.monotonic()
                with suppress(IllegalTransition):
                    retrying.retry(run.id, SYSTEM, only_if_at=run.seq)
