"""Evidence that came as JSON, read into the blocks that authors use."""

import dataclasses
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter, ValidationError

from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.evidence import Evidence, Image
from agentflow.workflow.files import File

_KINDS = {kind.__name__.lower(): kind for kind in get_args(Evidence)}


def read(given: list[dict[str, Any]]) -> list[Evidence]:
    return [_read(dict(block), f"evidence.{index}") for index, block in enumerate(given)]


def _read(fields: dict[str, Any], place: str) -> Evidence:
    if (kind := _KINDS.get(str(fields.pop("block", "")))) is None:
        raise InvalidInput({f"{place}.block": f"Must be one of {', '.join(_KINDS)}"})
    known = {"name", "text", "base64"} if kind is File else {each.name for each in dataclasses.fields(kind)}
    if unknown := sorted(fields.keys() - known):
        raise InvalidInput({f"{place}.{unknown[0]}": "There is no such field"})
    if kind is Image and isinstance(file := fields.get("file"), dict) and "id" in file:
        raise InvalidInput({f"{place}.file": "A file must come with its content"})
    try:
        block: Evidence = _reader(kind).validate_python(fields)
    except ValidationError as error:
        problems = InvalidInput.from_pydantic(error).problems
        raise InvalidInput({f"{place}.{field}".rstrip("."): why for field, why in problems.items()}) from None
    return block


@cache
def _reader(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
