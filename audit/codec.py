"""The one encoding of values, for storage, digests and the API. It needs no Django.

A value is packed into a *tree* of plain JSON, in which whatever JSON cannot carry exactly is an object with a single
`$tag` key. The tree's bytes are what is stored and hashed. Keys keep their order.
"""

import base64
import dataclasses
import ipaddress
import json
import math
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AnyUrl, BaseModel
from pydantic_core import to_jsonable_python

Tree = Any

MAX_DEPTH = 100
_compact = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":")).encode
# Python refuses to print or parse a decimal integer of more than 4,300 digits.
_LONGEST_PLAIN_INTEGER = 14_000
_AS_THEY_ARE = frozenset({str, bool, type(None)})
_NESTED = frozenset({dict, list})
_WRITTEN_AS_TEXT = (AnyUrl, PurePath, ipaddress.IPv4Address, ipaddress.IPv6Address)


class Unstorable(ValueError):
    """A value that could not be read back as it was given."""


class Malformed(ValueError):
    """Bytes, or a tree, that this codec did not write."""


def encode(value: object) -> bytes:
    return dump(pack(value))


def decode(encoded: bytes) -> Any:
    try:
        return unpack(json.loads(encoded))
    except (ValueError, RecursionError) as error:
        raise Malformed(f"This is not an encoded value: {error}") from None


def decode_member(encoded: bytes, name: str) -> Any:
    """One member of an encoded mapping, without the cost of unpacking the rest."""
    return unpack(json.loads(encoded)[name])


def dump(tree: Tree) -> bytes:
    text = _compact(tree)
    try:
        return text.encode()
    except UnicodeEncodeError:
        # Reading JSON joins the two halves of a character, so writing must. A lone half gets JSON's own escape.
        joined = text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        return joined.encode("utf-8", "backslashreplace")


def pack(value: object, depth: int = 0) -> Tree:
    if type(value) in _AS_THEY_ARE:
        return value
    if depth > MAX_DEPTH:
        raise Unstorable(f"A value is nested more than {MAX_DEPTH} levels deep, or contains itself.")
    depth += 1
    # Nearly all of a state, and the cases below are slow to rule out.
    if type(value) is dict and _has_plain_keys(value):
        return {key: item if type(item) in _AS_THEY_ARE else pack(item, depth) for key, item in value.items()}
    if type(value) is list:
        return [item if type(item) in _AS_THEY_ARE else pack(item, depth) for item in value]
    if type(value) is int and value.bit_length() < _LONGEST_PLAIN_INTEGER:
        return value
    if type(value) in (Decimal, datetime, UUID):
        return _pack_scalar(value)
    match value:
        case Enum():
            return pack(value.value, depth)
        case str():
            return str.__str__(value)
        case int():
            return int(value) if value.bit_length() < _LONGEST_PLAIN_INTEGER else {"$integer": hex(value)}
        case float():
            return float(value) if math.isfinite(value) else {"$float": repr(float(value))}
        case list() | deque():
            return [pack(item, depth) for item in value]
        case Mapping():
            pairs = [[pack(key, depth), pack(item, depth)] for key, item in value.items()]
            _require_distinct([key for key, _ in pairs])
            return dict(pairs) if all(type(k) is str and not k.startswith("$") for k, _ in pairs) else {"$map": pairs}
        case tuple():
            return {"$tuple": [pack(item, depth) for item in value]}
        case set() | frozenset():
            _require_distinct(members := [pack(item, depth) for item in value])
            return {"$set" if isinstance(value, set) else "$frozenset": sorted(members, key=dump)}
        case BaseModel():
            return pack(value.model_dump(round_trip=True, by_alias=False, warnings=False), depth)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: pack(getattr(value, field.name), depth) for field in dataclasses.fields(value)}
    return _pack_scalar(value)


def _has_plain_keys(mapping: dict[Any, Any]) -> bool:
    for key in mapping:  # noqa: SIM110 (a generator takes three times as long)
        if type(key) is not str or key[:1] == "$":
            return False
    return True


def _require_distinct(keys: list[Tree]) -> None:
    """A model comes back as a dict, which cannot be a key, and an enum as its value, which another key may equal."""
    with suppress(TypeError):
        if len(set(unpack(keys))) == len(keys):
            return
    raise Unstorable(
        "The keys of a dict and the members of a set must be plain values that differ from one another, "
        "and not models or dataclasses. Use a list."
    )


def _pack_scalar(value: object) -> Tree:
    match value:
        case Decimal():
            return {"$decimal": str(value)}
        case datetime():
            zone = f"[{value.tzinfo.key}]" if isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key else ""
            return {"$datetime": value.isoformat() + zone}
        case date():
            return {"$date": value.isoformat()}
        case time():
            return {"$time": value.isoformat()}
        case timedelta():
            return {"$duration": [value.days, value.seconds, value.microseconds]}
        case bytes() | bytearray():
            return {"$bytes": base64.b64encode(value).decode()}
        case UUID():
            return {"$uuid": str(value)}
    if isinstance(value, _WRITTEN_AS_TEXT):
        return str(value)
    raise Unstorable(f"A value of type {type(value).__name__} cannot be stored.")


def unpack(tree: Tree) -> Any:
    if type(tree) is list:
        return [unpack(item) if type(item) in _NESTED else item for item in tree]
    if type(tree) is not dict:
        return tree
    if len(tree) == 1:
        [(key, body)] = tree.items()
        if key.startswith("$"):
            try:
                return _READERS[key](body)
            except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, OSError):
                raise Malformed(f"{key[:40]!r} is no tag, or does not go with its value.") from None
    return {key: unpack(item) if type(item) in _NESTED else item for key, item in tree.items()}


def _read_datetime(text: str) -> datetime:
    written, _, zone = text.removesuffix("]").partition("[")
    moment = datetime.fromisoformat(written)
    with suppress(ZoneInfoNotFoundError):
        for fold in (0, 1) if zone else ():
            zoned = moment.replace(tzinfo=ZoneInfo(zone), fold=fold)
            if zoned.utcoffset() == moment.utcoffset():
                return zoned
    # If this host lacks the zone, or its rules have changed since, the instant matters more than the zone's name.
    return moment


_READERS: dict[str, Callable[[Any], Any]] = {
    "$integer": lambda text: int(text, 16),
    "$float": float,
    "$map": lambda pairs: {unpack(key): unpack(item) for key, item in pairs},
    "$tuple": lambda items: tuple(unpack(items)),
    "$set": lambda items: set(unpack(items)),
    "$frozenset": lambda items: frozenset(unpack(items)),
    "$decimal": Decimal,
    "$datetime": _read_datetime,
    "$date": date.fromisoformat,
    "$time": time.fromisoformat,
    "$duration": lambda parts: timedelta(*parts),
    "$bytes": base64.b64decode,
    "$uuid": UUID,
}


def plain(value: object) -> Any:
    """A decoded value as ordinary, always valid JSON: what JSON cannot carry exactly becomes a string."""
    match value:
        case None | str() | bool():
            return value
        case int():
            return value if value.bit_length() < _LONGEST_PLAIN_INTEGER else f"{Decimal(value):f}"
        case float():
            return value if math.isfinite(value) else json.dumps(value)
        case Mapping():
            return {_plain_key(key): plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case set() | frozenset():
            return [plain(item) for item in sorted(value, key=encode)]
        case bytes():
            return base64.b64encode(value).decode()
        case datetime():
            return value.isoformat()
    return to_jsonable_python(value)


def _plain_key(key: object) -> str:
    written = plain(key)
    return written if isinstance(written, str) else json.dumps(written)


class _Number(float):
    """A JSON number that remembers how it was written, so that a Decimal field reads `10.10` digit for digit."""

    written: str

    def __str__(self) -> str:
        return self.written


def _read_number(written: str) -> float:
    number = _Number(written)
    number.written = written
    return number


def parse_json(text: str | bytes) -> Any:
    """Read JSON that a person or a program sent. Raises ValueError with the cause."""
    try:
        value = json.loads(text, parse_float=_read_number, object_pairs_hook=_refuse_repeated_keys)
    except RecursionError:
        raise Unstorable(f"A value is nested more than {MAX_DEPTH} levels deep.") from None
    pack(value)
    return value


def _refuse_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, item in pairs:
        if key in members:
            raise ValueError(f"The key {key!r} is given twice.")
        members[key] = item
    return members
