"""Whether a value is as a case expects: a table in the keys that it names, a list item by item, a number by value."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from agentflow.evals.values import Contains, inside, shown
from audit import codec

_NUMBERS = (int, float, Decimal)


@dataclass(frozen=True)
class Difference:
    place: str
    expected: str
    found: str


def differences(place: str, expected: Any, found: Any) -> Iterator[Difference]:
    if isinstance(expected, Mapping) and isinstance(found, Mapping) and expected:
        for key, item in expected.items():
            if key in found:
                yield from differences(inside(place, str(key)), item, found[key])
            else:
                yield Difference(inside(place, str(key)), shown(item), "no such key")
    elif isinstance(expected, list | tuple) and isinstance(found, list | tuple) and len(expected) == len(found):
        for index, pair in enumerate(zip(expected, found, strict=True)):
            yield from differences(inside(place, index), *pair)
    elif not _is_same(expected, found):
        yield Difference(place, shown(expected), shown(found))


def has_arguments(expected: Mapping[str, Any], found: Mapping[str, Any]) -> bool:
    return not expected or not any(differences("", expected, found))


def _is_same(expected: Any, found: Any) -> bool:
    if isinstance(expected, Contains):
        return isinstance(found, str) and expected.text in found
    if isinstance(expected, bool) or isinstance(found, bool):
        return expected is found
    if type(found) in _NUMBERS and (type(expected) in _NUMBERS or (type(expected), type(found)) == (str, Decimal)):
        with suppress(ArithmeticError):
            one, other = Decimal(str(expected)), Decimal(str(found))
            return one == other or (one.is_nan() and other.is_nan())
    if isinstance(expected, str) and not isinstance(found, (str, *_NUMBERS)):
        # As in JSON: an id, a date or a duration.
        with suppress(ValueError):
            return (
                datetime.fromisoformat(expected) == found
                if isinstance(found, datetime)
                else expected == codec.plain(found)
            )
    if isinstance(expected, list) and isinstance(found, set | frozenset):
        return len(expected) == len(found) and all(any(_is_same(each, item) for each in expected) for item in found)
    return bool(expected == found)
