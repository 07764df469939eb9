"""An exception as its type and the places it passed through. Its message is left out, as it can quote users' data."""

import os
import re
import traceback
from collections.abc import Iterator

_PLACE = re.compile(r'^[ |]*File "(.+)", line (\d+), in (\S+)$', re.MULTILINE)


def type_of(error: BaseException) -> str:
    kind = type(error)
    return kind.__qualname__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def without_messages(error: BaseException) -> str:
    return "\n".join(_lines(error, set()))


def places_in(written: str) -> str:
    """For a traceback that the guard on credentials has already turned into text."""
    return "\n".join(["Traceback (most recent call last):", *(_place(*each) for each in _PLACE.findall(written))])


def _lines(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    for each in [earlier, *(error.exceptions if isinstance(error, BaseExceptionGroup) else ())]:
        if each is not None and id(each) not in seen:
            yield from _lines(each, seen)
            yield "That led to:"
    yield "Traceback (most recent call last):"
    for frame, line in traceback.walk_tb(error.__traceback__):
        yield _place(frame.f_code.co_filename, line, frame.f_code.co_name)
    yield type_of(error) + _code_of(error)


def _place(file: str, line: object, function: str) -> str:
    return f'  File "{file}", line {line}, in {function}'


def _code_of(error: BaseException) -> str:
    """What the system or PostgreSQL says of it in words of its own."""
    if isinstance(error, OSError) and isinstance(error.errno, int) and 0 < error.errno < 256:
        return f" ({os.strerror(error.errno)})"
    if type(error).__module__.startswith("psycopg") and (state := getattr(error, "sqlstate", None)):
        constraint = getattr(getattr(error, "diag", None), "constraint_name", None)
        return f" (SQLSTATE {state}, {constraint})" if constraint else f" (SQLSTATE {state})"
    return ""
