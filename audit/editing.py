"""Taking a person's changes to a stored value, which they saw and send back as plain JSON."""

from collections.abc import Mapping
from typing import Any

from audit import codec

_ABSENT = object()


def with_changes(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {**stored, **{name: _keeping_types(stored.get(name, _ABSENT), item) for name, item in changes.items()}}


def changed_names(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """By stored bytes, so 1, 1.0 and true differ, and so do 1.0 and 1.00."""
    return [
        name
        for name in {**old, **new}
        if name not in old or name not in new or codec.encode(old[name]) != codec.encode(new[name])
    ]


def _keeping_types(stored: Any, given: Any) -> Any:
    """JSON has no decimals, dates or bytes. So a value that comes back as it was shown stays the stored one."""
    if stored is _ABSENT:
        return given
    if codec.encode(codec.plain(stored)) == codec.encode(given):
        return stored
    if isinstance(stored, dict) and isinstance(given, dict):
        return {name: _keeping_types(stored.get(name, _ABSENT), item) for name, item in given.items()}
    if isinstance(stored, list | tuple) and isinstance(given, list):
        padded = [*stored, *[_ABSENT] * len(given)]
        return [_keeping_types(old, item) for old, item in zip(padded, given, strict=False)]
    return given
