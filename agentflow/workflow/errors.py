"""The errors that authors raise and meet."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from pydantic import ValidationError


class DefinitionError(Exception):
    """A mistake in a workflow, an action or a move. Running the same code again would not help."""


class InvalidInput(ValueError):
    """Values that do not fit a workflow's state or an action's parameters. `problems` maps each field to why."""

    def __init__(self, problems: Mapping[str, str]) -> None:
        super().__init__("; ".join(f"{field}: {why}" if field else why for field, why in problems.items()))
        self.problems = dict(problems)

    @classmethod
    def from_pydantic(cls, error: ValidationError) -> "InvalidInput":
        # Without the offending values: these messages reach logs and people who may not see the state.
        return cls(
            {
                ".".join(map(str, problem["loc"])): problem["msg"].removeprefix("Value error, ")
                for problem in error.errors(include_input=False, include_url=False)
            }
        )


class OverLimit(InvalidInput):
    """More than one of the limits in `limits` allows."""


class NotDone(Exception):
    """Raised by an action to say that nothing happened, and that trying again would not help."""


class TryAgain(NotDone):
    """Raised by an action to say that nothing happened yet. `after` is the least time to wait.

    It may be a number of seconds, or a `Retry-After` header as it came.
    """

    def __init__(self, message: str = "", *, after: timedelta | float | str | None = None) -> None:
        super().__init__(message)
        self.after = after if after is None or isinstance(after, timedelta) else _read_wait(after)


def _read_wait(after: float | str) -> timedelta | None:
    """It must not raise: an error here would turn "nothing happened" into an unknown outcome."""
    with suppress(ValueError, TypeError, OverflowError):
        return timedelta(seconds=min(max(float(after), 0), 1e9))
    with suppress(ValueError, TypeError, OverflowError):
        moment = parsedate_to_datetime(str(after))
        return max(moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC), timedelta())
    return None
