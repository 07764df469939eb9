"""How often, and how soon, a step or an action is tried again."""

import random
from dataclasses import dataclass
from datetime import timedelta

from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.requirements import require_count


@dataclass(frozen=True)
class Retry:
    attempts: int = 3
    """In all, counting the first."""
    first_delay: timedelta = timedelta(seconds=1)
    longest_delay: timedelta = timedelta(minutes=5)

    def __post_init__(self) -> None:
        require_count(self.attempts, "Retry's attempts=")
        for name, delay in (("first_delay", self.first_delay), ("longest_delay", self.longest_delay)):
            if not isinstance(delay, timedelta) or delay < timedelta():
                raise DefinitionError(f"Retry's {name}= must be a timedelta of zero or more, not {delay!r}.")

    def delay_after(self, attempt: int) -> timedelta:
        """Doubles each time. The jitter keeps runs that failed together from coming back together."""
        seconds = self.first_delay.total_seconds() * 2.0 ** min(attempt - 1, 60)
        return timedelta(seconds=min(seconds, self.longest_delay.total_seconds()) * random.uniform(0.75, 1))


def require_retry(given: Retry) -> Retry:
    if not isinstance(given, Retry):
        raise DefinitionError(f"retry= takes a Retry, such as Retry(attempts=3), not {given!r}.")
    return given
