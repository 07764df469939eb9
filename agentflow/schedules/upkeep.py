"""The scheduler's part."""

from contextlib import AbstractContextManager

from agentflow.engine.worker import routines
from agentflow.schedules import firing

_LOOK_SECONDS = 1


def running() -> AbstractContextManager[None]:
    return routines.repeating(firing.start_what_is_due, _LOOK_SECONDS)
