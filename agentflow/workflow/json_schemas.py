"""Checking values against a JSON Schema that came from outside: nothing is fetched, and no pattern can run away."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator


def checker(schema: Mapping[str, Any]) -> "Validator":
    """Raises ValueError if the schema cannot be used."""
    import jsonschema_rs

    try:
        return jsonschema_rs.validator_for(dict(schema), offline=True, validate_formats=True)
    except (ValueError, jsonschema_rs.ReferencingError) as error:
        raise ValueError(str(getattr(error, "message", error)).splitlines()[0]) from None


def faults(validator: "Validator", value: Any) -> dict[str, str]:
    """By dotted path."""
    try:
        return {".".join(map(str, each.instance_path)): _why(each) for each in validator.iter_errors(value)}
    except ValueError:
        return {"": "It holds text or a number that cannot be checked"}


def _why(error: "ValidationError") -> str:
    """Of several ways that all fail, the first is the one that a person can act on."""
    ways = getattr(error.kind, "context", None)
    return (_why(ways[0][0]) if ways and ways[0] else error.message)[:300]
