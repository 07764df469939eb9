"""The workflows and actions that this process has loaded, by name and version."""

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

    def get(self, name: str, version: int) -> D | None:
        return self.entries.get((name, version))

    def newest(self) -> dict[str, D]:
        return {name: self.entries[name, version] for name, version in sorted(self.entries)}
