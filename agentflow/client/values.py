"""Python values as the JSON that the API takes."""

import base64
import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from agentflow.workflow.files import File


def plain(value: Any, *, or_text: bool = False) -> Any:
    """Decimals become strings. Raises ValueError for what JSON cannot show, unless its `repr` will do."""
    match value:
        case str():
            return str.__str__(value)
        case float() if value - value != 0:
            return str(value)
        case File():
            return {"name": value.name, "base64": base64.b64encode(value.read()).decode()}
        case Mapping() if all(type(name) is str for name in value):
            return {name: plain(item, or_text=or_text) for name, item in value.items()}
        case list() | tuple():
            return [plain(item, or_text=or_text) for item in value]
        case set() | frozenset():
            # In an order that a restarted process finds again.
            return sorted((plain(item, or_text=or_text) for item in value), key=repr)
    if hasattr(value, "__next__"):
        # Showing it would use it up.
        if or_text:
            return repr(value)
        raise ValueError(f"An iterator ({type(value).__name__}) cannot be shown")
    shown = to_jsonable_python(value, bytes_mode="base64", inf_nan_mode="strings", fallback=repr if or_text else None)
    return plain(shown) if isinstance(shown, dict | list | float) and type(value) is not float else shown


def block(evidence: Any) -> Any:
    """One of the blocks that `agentflow` exports, or a dict in the API's form."""
    if isinstance(evidence, File):
        return {"block": "file", **plain(evidence)}
    if not dataclasses.is_dataclass(evidence):
        return plain(evidence)
    return {"block": type(evidence).__name__.lower(), **plain(vars(evidence))}
