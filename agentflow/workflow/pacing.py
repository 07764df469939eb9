"""How much of a workflow or an action may be under way, across all workers."""

from dataclasses import dataclass
from datetime import timedelta

from agentflow.workflow.errors import DefinitionError

MOST = 100_000
_SHORTEST, _LONGEST = timedelta(seconds=1), timedelta(days=1)
UNITS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@dataclass(frozen=True, kw_only=True)
class Limit:
    """For an action, it counts attempts. For a workflow, runs that workers hold, and runs that begin."""

    concurrency: int | None = None
    """The most at once."""
    rate: int | None = None
    """The most that begin in any stretch of `per`."""
    per: timedelta = timedelta(seconds=1)

    def __post_init__(self) -> None:
        for name in ("concurrency", "rate"):
            value = getattr(self, name)
            if value is not None and (type(value) is not int or not 0 < value <= MOST):
                raise DefinitionError(f"A limit's {name} must be a whole number from 1 to {MOST:,}.")
        if not (isinstance(self.per, timedelta) and _SHORTEST <= self.per <= _LONGEST and not self.per.microseconds):
            raise DefinitionError("A limit's per must be a timedelta of whole seconds, from a second to a day.")

    def __bool__(self) -> bool:
        return bool(self.concurrency or self.rate)

    def __str__(self) -> str:
        seconds = int(self.per.total_seconds())
        unit, count = next((unit, seconds // size) for unit, size in UNITS.items() if not seconds % size)
        stretch = f"per {unit}" if count == 1 else f"per {count} {unit}s"
        parts = [self.concurrency and f"{self.concurrency:,} at once", self.rate and f"{self.rate:,} {stretch}"]
        return ", ".join(part for part in parts if part) or "No limit"


def require_limit(given: object) -> Limit:
    if not isinstance(given, Limit | None):
        raise DefinitionError("limit= takes a Limit, such as Limit(concurrency=4).")
    return given or Limit()
