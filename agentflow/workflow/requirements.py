"""What names and durations must look like. They are stored in the clear, and appear in addresses and sentences."""

import inspect
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from agentflow.workflow.errors import DefinitionError

_NAME = re.compile(r"\w[\w.-]{0,99}")
_LONGEST = timedelta(days=36_500)


def is_name(text: object) -> bool:
    return isinstance(text, str) and _NAME.fullmatch(text) is not None


def require_name(text: str, what: str) -> str:
    if not is_name(text):
        raise DefinitionError(f"{what} must be a name of up to 100 letters, digits, '_', '-' and '.', not {text!r}.")
    return text


def require_duration(duration: timedelta, what: str) -> timedelta:
    if not isinstance(duration, timedelta) or not timedelta() < duration <= _LONGEST:
        raise DefinitionError(f"{what} must be a positive timedelta of at most 100 years, not {duration!r}.")
    return duration


def place_of(function: Callable[..., Any]) -> str:
    """The file and line of a definition, for error messages."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(function)
