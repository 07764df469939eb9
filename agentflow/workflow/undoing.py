"""How an action is compensated, and what a rollback reports."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pydantic import BaseModel

from agentflow.workflow.requirements import require_duration, require_groups, require_quorum

if TYPE_CHECKING:
    from agentflow.workflow.actions import Action


@dataclass(frozen=True)
class Undo:
    """The action that takes a call back. With `reviewers`, it runs only once they approve.

    Its parameters are filled by name from the call's arguments and `result`, or by `arguments`: a function of those
    that it names, giving a mapping.
    """

    action: "Action"
    _: KW_ONLY
    arguments: Callable[..., Mapping[str, Any]] | None = None
    reviewers: str | Sequence[str] | None = None
    timeout: timedelta = timedelta(days=7)
    quorum: int = 1

    def __post_init__(self) -> None:
        if self.reviewers is not None:
            require_groups(self.reviewers)
        require_duration(self.timeout, "timeout=")
        require_quorum(self.quorum)


class RolledBack(BaseModel):
    """The state of a rollback, and so the `ctx.result` of `roll_back`. Calls are counted by their action's name."""

    run: UUID
    undone: dict[str, int] = {}
    left: dict[str, int] = {}
    """Calls that still stand: they have no undo, an operator chose to leave them, or a fork's original made them."""
    reached: UUID | None = None
    """The oldest effect dealt with so far."""
