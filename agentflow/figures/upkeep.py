"""The scheduler's part, on threads of its own. Any number may run at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.db.models import Q

from agentflow.engine.worker import routines
from agentflow.figures import summing
from agentflow.figures.models import Progress
from agentflow.live import hints
from audit.clock import Now

TOPIC = "figures"
"""Charts listen for this and not for commits: however busy the engine, they read again only this often."""
HINT_EVERY = timedelta(seconds=2)
_PAUSE_SECONDS, _TURN_SECONDS, _FORGET_SECONDS = 1.0, 2.0, 3600.0


class Upkeep:
    def __init__(self) -> None:
        self._owes_hint = False

    def add_to_the_figures(self) -> None:
        """A long history is counted in turns, and the pauses between leave the database to other work."""
        stop_at = time.monotonic() + _TURN_SECONDS
        while (added := summing.add_some()) > 0:
            self._owes_hint = True
            if added < summing.FULL_BATCH or time.monotonic() >= stop_at:
                break
        is_time = Q(hinted_at=None) | Q(hinted_at__lte=Now() - HINT_EVERY)
        if self._owes_hint and Progress.objects.filter(is_time).update(hinted_at=Now()):
            self._owes_hint = False
            hints.hint({TOPIC})


@contextmanager
def running() -> Iterator[None]:
    with (
        routines.repeating(Upkeep().add_to_the_figures, _PAUSE_SECONDS),
        routines.repeating(summing.forget_fine_sums, _FORGET_SECONDS),
    ):
        yield
