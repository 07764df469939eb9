"""Carrying a run's state and step names from an older version of a workflow to a newer one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from agentflow.workflow.errors import InvalidInput
from audit import codec

StateMigration = Callable[[dict[str, Any]], Mapping[str, Any] | None]


@dataclass(frozen=True)
class Migration:
    state: StateMigration | None
    steps: Mapping[str, str]


@dataclass(frozen=True)
class Route:
    """The migrations from one version to the loaded one, in order. Empty if they are the same."""

    migrations: tuple[Migration, ...] = ()

    def step(self, name: str) -> str:
        for migration in self.migrations:
            name = migration.steps.get(name, name)
        return name

    def tree(self, stored: codec.Tree) -> codec.Tree:
        """Runs the author's code. Raises InvalidInput."""
        for migration in self.migrations:
            if migration.state is not None:
                stored = _apply(migration.state, codec.unpack(stored))
        return stored


def _apply(function: StateMigration, fields: dict[str, Any]) -> codec.Tree:
    try:
        returned = function(fields)
        tree = codec.pack(fields if returned is None else returned)
    except Exception as error:
        # Without its message, which could quote the state.
        raise InvalidInput({"": f"The migration raised {type(error).__name__}"}) from error
    if not isinstance(tree, dict):
        raise InvalidInput({"": f"The migration must give the state's fields, not a {type(returned).__name__}"})
    return tree
