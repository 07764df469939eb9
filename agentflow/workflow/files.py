"""Files in a run's state. The state holds a small reference; the content is stored once, encrypted, beside it."""

import base64
import binascii
import hashlib
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import (
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PrivateAttr,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from agentflow.workflow import scope
from agentflow.workflow.decoding import decode
from agentflow.workflow.errors import DefinitionError, InvalidInput

MAX_BYTES = 20 * 1024 * 1024
TOO_LARGE = "The file is larger than the limit of 20 MB."

_seen: ContextVar[dict[uuid.UUID, "File"] | None] = ContextVar("agentflow_files", default=None)


class File(BaseModel):
    """A file. In JSON input it is `{"name": …, "base64": …}` or `{"name": …, "text": …}`."""

    model_config = ConfigDict(frozen=True)

    id: uuid.UUID
    name: str
    size: int
    sha256: str
    _content: bytes | None = PrivateAttr(default=None)

    def __eq__(self, other: object) -> bool:
        # pydantic would also compare the content, which a file no longer holds once it is stored.
        return isinstance(other, File) and vars(self) == vars(other)

    @classmethod
    def from_bytes(cls, name: str, content: bytes) -> Self:
        if isinstance(content, str):
            raise DefinitionError("File.from_bytes takes bytes, not str. Give it text.encode().")
        if len(content) > MAX_BYTES:
            raise InvalidInput({"": TOO_LARGE})
        file = cls(id=uuid.uuid4(), name=name, size=len(content), sha256=hashlib.sha256(content).hexdigest())
        file._content = content
        return file

    @classmethod
    def from_path(cls, path: str | os.PathLike[str]) -> Self:
        with Path(path).open("rb") as source:
            return cls.from_bytes(os.fsencode(Path(path).name).decode(errors="replace"), source.read(MAX_BYTES + 1))

    def read(self) -> bytes:
        if self._content is not None:
            return self._content
        return scope.require("Reading a stored file").read_file(self.id, self.sha256)

    def read_text(self, encoding: str | None = None) -> str:
        """By its byte-order mark, or `encoding`, or as UTF-8 or Windows-1252. Raises `InvalidInput`."""
        return decode(self.read(), encoding)

    @model_validator(mode="wrap")
    @classmethod
    def _accept_content(cls, given: Any, as_reference: ModelWrapValidatorHandler[Self]) -> Self:
        if isinstance(given, cls) or (isinstance(given, dict) and "id" in given):
            return as_reference(given)
        match given:
            case {"name": str(name), "text": str(text)}:
                return cls.from_bytes(name, text.encode())
            case {"name": str(name), "base64": str(encoded)}:
                try:
                    return cls.from_bytes(name, base64.b64decode("".join(encoded.split()), validate=True))
                except binascii.Error:
                    raise ValueError("The file's content is not valid base64.") from None
        raise ValueError('A file is given as {"name": …, "base64": …} or {"name": …, "text": …}.')

    @model_serializer(mode="wrap")
    def _announce(self, as_reference: SerializerFunctionWrapHandler) -> Any:
        seen = _seen.get()
        if seen is not None and (self._content is not None or self.id not in seen):
            seen[self.id] = self
        return as_reference(self)


@contextmanager
def noticing_files() -> Iterator[dict[uuid.UUID, File]]:
    """Collect every file that is encoded meanwhile, however deep in a value it lies."""
    seen: dict[uuid.UUID, File] = {}
    token = _seen.set(seen)
    try:
        yield seen
    finally:
        _seen.reset(token)


def unstored(files: dict[uuid.UUID, File]) -> dict[uuid.UUID, bytes]:
    return {file.id: file._content for file in files.values() if file._content is not None}


def file_fields(model: type[BaseModel]) -> list[str]:
    def is_file(annotation: object) -> bool:
        return annotation is File or set(get_args(annotation)) == {File, type(None)}

    return [name for name, field in model.model_fields.items() if is_file(field.annotation)]


def field_for_a_file(model: type[BaseModel]) -> str | None:
    """The one File field, or the one that is required: the others may be for what the run makes."""
    fields = file_fields(model)
    required = [name for name in fields if model.model_fields[name].is_required()] or fields
    return required[0] if len(required) == 1 else None
