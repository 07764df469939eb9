"""How often, and how soon, a step or an action is tried again."""

import random
from dataclasses import dataclass
from datetime import timedelta

from agentflow.workflow.errors import DefinitionError


@dataclass(frozen=True)
class Retry:
    attempts: int = 3
    """In all, counting the first."""
    first_delay: timedelta = timedelta(seconds=1)
    longest_delay: timedelta = timedelta(minutes=5)

    def __post_init__(self) -> None:
        if self.attempts < 1:
            raise DefinitionError("Retry needs at least one attempt.")

    def delay_after(self, attempt: int) -> timedelta:
        """Doubles each time. The jitter keeps runs that failed together from coming back together."""
        seconds = self.first_delay.total_seconds() * 2.0 ** min(attempt - 1, 60)
        return timedelta(seconds=min(seconds, self.longest_delay.total_seconds()) * random.uniform(0.75, 1))
