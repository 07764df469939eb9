"""The scheduler's part: a call whose report is overdue goes to operators."""

from contextlib import AbstractContextManager

from agentflow.engine import scheduler
from agentflow.engine.worker import routines
from agentflow.outside import reporting

_LOOK_SECONDS = 2
_BATCH = 200


def doubt_the_unreported() -> None:
    due = reporting.unreported().only("owner_kind", "owner_id")[:_BATCH]
    scheduler.for_each(list(due), reporting.doubt_if_unreported)


def running() -> AbstractContextManager[None]:
    return routines.repeating(doubt_the_unreported, _LOOK_SECONDS)
