"""`Sensitive[T]`: a field that is stored and used like any other, and masked wherever it is shown.

The mark is a validator that only takes note, so it works wherever pydantic does: in lists, unions and nested models.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Annotated, Any, TypeAlias, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import core_schema

from audit import codec
from audit.sensitive import masks

T = TypeVar("T")

_RESULT = "result"
_names: ContextVar[Mapping[str, str] | None] = ContextVar("agentflow_field_names", default=None)


class _Mark:
    def __get_pydantic_core_schema__(self, source: Any, handler: GetCoreSchemaHandler) -> core_schema.CoreSchema:
        return core_schema.with_info_wrap_validator_function(_notice, handler(source))

    def __repr__(self) -> str:
        return "Sensitive"


Sensitive: TypeAlias = Annotated[T, _Mark()]


def _notice(value: Any, validate: core_schema.ValidatorFunctionWrapHandler, info: core_schema.ValidationInfo) -> Any:
    try:
        value = validate(value)
        return value
    finally:
        # One that does not fit is as sensitive: an error may quote it, and an action's result is stored regardless.
        if masks.watched.get() is not None:
            field = info.field_name or _RESULT
            with suppress(ValueError):
                masks.watch([masks.Marked((_names.get() or {}).get(field, field), codec.decode(codec.encode(value)))])


@contextmanager
def fields_named(names: Mapping[str, str]) -> Iterator[None]:
    """For a model whose fields stand for something else, as an action's do for its parameters."""
    token = _names.set(names)
    try:
        yield
    finally:
        _names.reset(token)


def is_in(schema: object) -> bool:
    """Whether a core schema has a mark anywhere."""
    if isinstance(schema, dict | list | tuple):
        return any(map(is_in, schema.values() if isinstance(schema, dict) else schema))
    return schema is _notice
