"""The workflows and actions that this process has loaded, by name and version."""

import hashlib
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from agentflow.workflow.errors import DefinitionError


class Definition(Protocol):
    name: str
    version: int
    place: str


D = TypeVar("D", bound=Definition)


class Registry(Generic[D]):
    def __init__(self, what: str) -> None:
        self._what = what
        self.entries: dict[tuple[str, int], D] = {}
        self._sources: dict[tuple[str, int], dict[str, str]] = {}

    def add(self, definition: D) -> None:
        name, version = identity = definition.name, definition.version
        if type(version) is not int or not 0 < version < 2**31:
            raise DefinitionError(f"The version of the {self._what} {name!r} must be a whole number from 1.")
        # The same place again is the same file imported under two names.
        if identity in self.entries and self.entries[identity].place != definition.place:
            raise DefinitionError(
                f"The {self._what} {name!r} is already defined at {self.entries[identity].place}; "
                "give this one another name or version."
            )
        self.entries[identity] = definition
        # Now, since the file may be replaced while this process goes on running what it loaded.
        self._sources[identity] = source_of(definition.place.rpartition(":")[0])

    def source(self, name: str, version: int) -> dict[str, str]:
        """The `file` that defined it, and that file's `sha256` as it was loaded. Empty if it came from no file."""
        return self._sources.get((name, version), {})

    def get(self, name: str, version: int) -> D | None:
        return self.entries.get((name, version))

    def newest(self) -> dict[str, D]:
        return {name: self.entries[name, version] for name, version in sorted(self.entries)}


def source_of(file: str) -> dict[str, str]:
    path = Path(file)
    try:
        return {"file": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
    except OSError:
        return {}
