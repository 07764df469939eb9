"""How two rounds differ, once what differs honestly is set aside: fresh ids, times, and the fields that are named."""

import dataclasses
import re
from collections.abc import Collection, Iterator, Mapping
from collections.abc import Set as AbstractSet
from datetime import datetime
from enum import Enum
from typing import Any
from uuid import UUID

from pydantic import BaseModel

_ID = r"(?<![0-9a-f])[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}(?![0-9a-f])"
_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d:?\d\d)?")
_LONGEST = 300


def plain(value: object, ignore: Collection[str] = (), path: str = "") -> Any:
    """A copy made of dicts, lists and values that can be compared."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    match value:
        case Enum():
            return plain(value.value)
        case str() | UUID():
            return _TIME.sub("<a time>", str(value))
        case datetime():
            return "<a time>"
        case bytes() | bytearray():
            return plain(repr(bytes(value)))
        case float() if value != value:
            return "<nan>"
        case Mapping():
            named = {str(key): item for key, item in value.items()}
            return {
                plain(name): plain(item, ignore, f"{path}.{name}")
                for name, item in named.items()
                if not any(f"{path}.{name}".endswith(f".{each}") for each in ignore)
            }
        case AbstractSet():
            return sorted((plain(item, ignore, path) for item in value), key=lambda item: re.sub(_ID, "", repr(item)))
        case Collection():
            return [plain(item, ignore, path) for item in value]
    return plain(vars(value), ignore, path) if hasattr(value, "__dict__") else value


def ids_in(tree: Any) -> set[str]:
    return set(re.findall(_ID, repr(tree)))


def renumbered(tree: Any, fixed: Collection[str], runs: Collection[str]) -> Any:
    """Each id that is not `fixed` becomes its place in the order of appearance, so that equal ids stay equal."""
    numbers: dict[str, int] = {}
    # The engine's messages name a run by the start of its id.
    pattern = re.compile("|".join([_ID, *(rf"\b{run[:8]}\b" for run in runs)]))

    def number(found: re.Match[str]) -> str:
        return found[0] if found[0] in fixed else f"<id {numbers.setdefault(found[0], len(numbers) + 1)}>"

    def walk(part: Any) -> Any:
        if isinstance(part, dict):
            return {walk(name): walk(item) for name, item in part.items()}
        if isinstance(part, list):
            return [walk(item) for item in part]
        return pattern.sub(number, part) if isinstance(part, str) else part

    return walk(tree)


def differences(expected: Any, found: Any, path: str = "") -> Iterator[str]:
    if isinstance(expected, dict) and isinstance(found, dict):
        for name in {**expected, **found}:
            place = f"{path}.{name}" if path else name
            if name not in found:
                yield f"{place} is missing, and should be {_shown(expected[name])}"
            elif name not in expected:
                yield f"{place} is {_shown(found[name])}, and should not be there"
            else:
                yield from differences(expected[name], found[name], place)
    elif isinstance(expected, list) and isinstance(found, list):
        if len(expected) == len(found):
            for index, pair in enumerate(zip(expected, found, strict=True)):
                yield from differences(*pair, f"{path}[{index}]")
        else:
            yield f"{path} has {len(found)} items, not {len(expected)}: {_shown(found)}, not {_shown(expected)}"
    elif expected != found:
        yield f"{path} is {_shown(found)}, not {_shown(expected)}"


def _shown(value: object) -> str:
    written = repr(value)
    return written if len(written) <= _LONGEST else f"{written[:_LONGEST]}…"
