"""The JSON Schemas from which forms are made, and finding a question's model again in another process."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PydanticUserError

from agentflow.workflow.errors import DefinitionError


def schema_of(model: type[BaseModel]) -> dict[str, Any]:
    try:
        return model.model_json_schema()
    except PydanticUserError as error:
        raise DefinitionError(f"No form can be made for {model.__name__}: {str(error).splitlines()[0]}") from None


def name_of(model: type[BaseModel]) -> str:
    """By its file rather than its module, whose name depends on how it was loaded."""
    file = getattr(sys.modules.get(model.__module__), "__file__", None)
    return f"{Path(file).stem if file else model.__module__}.{model.__qualname__}"


def find_model(name: str) -> type[BaseModel] | None:
    """The last to have been defined, if there are several."""
    named = [each for each in _descendants(BaseModel) if name.endswith(each.__qualname__) and name_of(each) == name]
    return named[-1] if named else None


def _descendants(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for subclass in model.__subclasses__():
        yield subclass
        yield from _descendants(subclass)
