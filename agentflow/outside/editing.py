"""Holding a reviewer's edit to the JSON Schema that an outside agent gave, or else to the types that it sent."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from agentflow.workflow import json_schemas
from agentflow.workflow.errors import InvalidInput
from approvals.errors import Malformed
from audit import codec, editing

_MAX_SCHEMA_BYTES = 256 * 1024
_NUMERAL = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_TYPES = {bool: "boolean", int: "number", float: "number", str: "string", list: "array", dict: "object"}


def schema_for(given: Mapping[str, Any] | None, arguments: Mapping[str, Any], editable: Sequence[str]) -> Any:
    """As it is stored with the request, with a property for each editable argument."""
    schema = dict(given or {})
    try:
        if len(codec.encode(schema)) > _MAX_SCHEMA_BYTES:
            raise ValueError(f"It can have up to {_MAX_SCHEMA_BYTES >> 10} KB")
        json_schemas.checker(schema)
    except ValueError as error:
        raise InvalidInput({"schema": f"This is no usable JSON Schema: {error}"}) from None
    if not editable:
        return None
    declared = schema.get("properties", {})
    described = {name: _described(declared.get(name), arguments[name]) for name in editable}
    return {**schema, "properties": {**declared, **described}}


def _described(declared: Any, value: Any) -> Any:
    """Money travels as text. The format `decimal` has its field read an amount."""
    is_numeral = isinstance(value, str) and _NUMERAL.fullmatch(value) is not None
    if not isinstance(declared, dict):
        kind = next((name for python, name in _TYPES.items() if isinstance(value, python)), None)
        amount = {"format": "decimal"} if is_numeral and "." in value else {}
        return {"type": kind, **amount} if kind else {}
    ways = [way.get("type") for way in declared.get("anyOf", ()) if isinstance(way, dict)]
    # This is how pydantic describes a Decimal.
    return {**declared, "format": "decimal"} if is_numeral and ways[:2] == ["number", "string"] else declared


def read(request: Mapping[str, Any], edited: dict[str, Any]) -> dict[str, Any]:
    """The edited arguments as the agent will get them. Only faults that the edit has brought in count."""
    schema, stored, plain = request["schema"], request["arguments"], codec.plain(edited)
    changed, as_numbers = editing.changed_names(stored, plain), {}
    for name in changed:
        declared, value = schema["properties"].get(name), plain.get(name)
        if isinstance(declared, dict) and declared.get("format") == "decimal" and value is not None:
            if not _NUMERAL.fullmatch(text := str(edited[name])):
                raise Malformed(f"arguments.{name}", "Must be a number, such as 120.50.")
            plain[name] = text
            if "anyOf" in declared:
                as_numbers[name] = float(text)
    checker = json_schemas.checker(schema)
    old = json_schemas.faults(checker, stored)
    # As numbers too, since the limits of a decimal stand only in that half of its schema.
    new = json_schemas.faults(checker, plain | as_numbers) | json_schemas.faults(checker, plain)
    if faults := {path: why for path, why in new.items() if path not in old or path.partition(".")[0] in changed}:
        raise Malformed.of("arguments", faults)
    return dict(plain)
