"""Which kind of field suits a value: told by its JSON Schema, or where that says nothing, by what is stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

from audit import attachments

ABSENT: Any = object()
"""No value at all, which is not the same as None."""
Schema = Mapping[str, Any]

_FILE = {"id", "name", "size", "sha256"}
_BY_TYPE = {"integer": "integer", "number": "float", "boolean": "choice", "array": "list"}
_BY_FORMAT = {"date": "date", "date-time": "datetime", "time": "time", "binary": "json", "duration": "json"}
# In order: a bool is an int, and a datetime is a date.
_BY_VALUE: list[tuple[Any, str]] = [
    (bool, "choice"),
    (int, "integer"),
    (float, "float"),
    (Decimal, "decimal"),
    (str | UUID, "text"),
    (datetime, "datetime"),
    (date, "date"),
    (time, "time"),
    (list | tuple | set | frozenset, "list"),
]


@dataclass(frozen=True)
class Shape:
    kind: str
    schema: Schema
    nullable: bool
    within: tuple[str, ...]
    """The definitions that it lies inside."""

    @property
    def options(self) -> list[Any]:
        return list(self.schema.get("enum") or ([self.schema["const"]] if "const" in self.schema else [True, False]))


def of(given: Any, stored: Any, definitions: Schema, within: tuple[str, ...] = ()) -> Shape:
    schema = dict(given) if isinstance(given, Mapping) else {}
    ways = schema.pop("anyOf", None) or schema.pop("oneOf", None) or []
    if isinstance(schema.get("type"), list):
        ways = [{"type": each} for each in schema.pop("type")]
    # A schema from outside may have `true` or `false` in the place of any other.
    ways = [way if isinstance(way, Mapping) else {} for way in ways]
    others = [way for way in ways if way.get("type") != "null"]
    nullable = len(others) < len(ways) or stored is None
    if len(others) == 1:
        schema = {**others[0], **schema}
    if name := schema.pop("$ref", "").rpartition("/")[2]:
        # A type that holds itself would make a form without end.
        if name in within and (stored is ABSENT or stored is None):
            return Shape("json", schema, nullable, within)
        # A definition's title and description are its class's, which were not written for this field.
        whole = found if isinstance(found := definitions.get(name), Mapping) else {}
        defined = {key: item for key, item in whole.items() if key not in ("title", "description")}
        schema, within = {**defined, **schema}, (*within, name)
    # This is how pydantic describes a Decimal.
    is_decimal = [way.get("type") for way in others] == ["number", "string"] and not isinstance(stored, str)
    kind = "decimal" if is_decimal or schema.get("format") == "decimal" else _declared(schema, stored)
    if kind is None:
        schema, kind = {key: item for key, item in schema.items() if key != "properties"}, _inferred(stored)
    return Shape(kind, schema, nullable, within)


def _declared(schema: Schema, stored: Any) -> str | None:
    if "enum" in schema or "const" in schema:
        return "choice"
    if properties := schema.get("properties"):
        if properties.keys() == _FILE:
            return "file"
        # A schema names fields by their aliases, and a stored value does not.
        return "group" if not isinstance(stored, Mapping) or stored.keys() <= properties.keys() else None
    if schema.get("type") == "string":
        return _BY_FORMAT.get(schema.get("format", ""), "text")
    return _BY_TYPE.get(str(schema.get("type")))


def _inferred(stored: Any) -> str:
    if isinstance(stored, Mapping) and stored and all(isinstance(key, str) for key in stored):
        return "file" if next(attachments.files_in(stored), None) is stored else "group"
    return next((kind for types, kind in _BY_VALUE if isinstance(stored, types)), "json")
