"""Equal bytes are not always an equal value: a model can come back as another class, or without a field."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from agentflow.workflow.errors import InvalidInput

_PLAIN = (str, int, float, bool, type(None))
# A dict is told far sooner by its own type.
_MAPPINGS = (dict, Mapping)


def require_same_models(given: Any, restored: Any, path: tuple[object, ...] = ()) -> None:
    """Raise InvalidInput if a model inside `given` is another in `restored`, which is what storage gives back."""
    if type(given) in _PLAIN:
        return
    if _is_model(given) and _is_model(restored):
        if type(given) is not type(restored):
            _refuse(path, f"A {type(given).__name__} here would be read back as a {type(restored).__name__}")
        for name, field in getattr(type(given), "__pydantic_fields__", {}).items():
            if field.exclude and isinstance(given, BaseModel) and getattr(given, name) != getattr(restored, name):
                _refuse((*path, name), "This field is excluded from storage, so its value would be lost")
        given, restored = getattr(given, "__dict__", {}), getattr(restored, "__dict__", {})
    if isinstance(given, _MAPPINGS) and isinstance(restored, _MAPPINGS):
        for name in given.keys() & restored.keys():
            require_same_models(given[name], restored[name], (*path, name))
    elif isinstance(given, list | tuple) and isinstance(restored, list | tuple):
        for index, (item, other) in enumerate(zip(given, restored, strict=False)):
            if type(item) not in _PLAIN:
                require_same_models(item, other, (*path, index))


def _is_model(value: object) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(value)


def _refuse(path: tuple[object, ...], why: str) -> None:
    raise InvalidInput({".".join(map(str, path)): why})
