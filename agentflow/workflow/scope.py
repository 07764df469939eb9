"""What the engine lends to the step or action that is running on this thread."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Protocol
from uuid import UUID

from agentflow.workflow.errors import DefinitionError

if TYPE_CHECKING:
    from agentflow.workflow.costs import Charge


class Scope(Protocol):
    in_step: bool

    def read_file(self, file_id: UUID, sha256: str) -> bytes: ...

    def add_charge(self, charge: "Charge") -> None:
        """Append to the ledger. It commits with this attempt's outcome, whatever that is."""

    def messages(self) -> Sequence[Any]:
        """The run's context: what a model reads."""

    def add_message(self, message: object) -> None:
        """Append to the context. It commits with this step's move or this action's outcome, or not at all."""


current: ContextVar[Scope | None] = ContextVar("agentflow_scope", default=None)


def require(what: str) -> Scope:
    scope = current.get()
    if scope is None:
        raise DefinitionError(f"{what} works only inside a step or an action.")
    return scope
