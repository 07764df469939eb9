"""What names, groups, counts and durations must look like. Names are stored in the clear, and appear in addresses."""

import inspect
import re
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

from agentflow.workflow.errors import DefinitionError
from audit.text import for_column

_NAME = re.compile(r"\w[\w.-]{0,99}")
_LONGEST = timedelta(days=36_500)


def is_name(text: object) -> bool:
    return isinstance(text, str) and _NAME.fullmatch(text) is not None


def require_name(text: str, what: str) -> str:
    if inspect.isfunction(text):
        raise DefinitionError(f"{what} must be a name, as text: write {text.__name__!r}, not the function.")
    if not is_name(text):
        raise DefinitionError(f"{what} must be a name of up to 100 letters, digits, '_', '-' and '.', not {text!r}.")
    return text


def require_duration(duration: timedelta, what: str) -> timedelta:
    if not isinstance(duration, timedelta) or not timedelta() < duration <= _LONGEST:
        raise DefinitionError(f"{what} must be a positive timedelta of at most 100 years, not {duration!r}.")
    return duration


def require_groups(reviewers: str | Sequence[str]) -> tuple[str, ...]:
    groups = (reviewers,) if isinstance(reviewers, str) else tuple(reviewers or ())
    if not groups or not all(isinstance(group, str) and group and group == for_column(group, 150) for group in groups):
        raise DefinitionError(f"reviewers= must name a group, or several, not {reviewers!r}.")
    return groups


def require_quorum(quorum: int) -> int:
    if type(quorum) is not int or not 1 <= quorum <= 100:
        raise DefinitionError(f"quorum= must be a number of people from 1 to 100, not {quorum!r}.")
    return quorum


def require_count(count: int, what: str) -> int:
    if type(count) is not int or not 0 < count < 2**31:
        raise DefinitionError(f"{what} must be a whole number from 1, not {count!r}.")
    return count


def place_of(function: Callable[..., Any]) -> str:
    """The file and line of a definition, for error messages."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)
