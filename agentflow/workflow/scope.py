"""What the engine lends to the step or action that is running on this thread."""

from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from decimal import Decimal
from typing import TYPE_CHECKING, Any, Protocol
from uuid import UUID

from agentflow.workflow.context import Write
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.recollection import LongTerm

if TYPE_CHECKING:
    from agentflow.workflow.costs import Charge


class Scope(Protocol):
    in_step: bool
    credentials: Mapping[str, str]
    """Empty, except while an action that names some is running."""

    @property
    def message_count(self) -> int: ...

    def is_child(self) -> bool:
        """Whether a run's code wrote this one's input. A fork's is its original's."""

    def read_file(self, file_id: UUID, sha256: str) -> bytes: ...

    def add_charge(self, charge: "Charge") -> None:
        """Append to the ledger. It commits with this attempt's outcome, whatever that is."""

    def spent(self) -> Decimal | None:
        """What the ledger has of this run and its descendants."""

    def messages(self, first: int = 1, last: int | None = None) -> Mapping[int, Any]:
        """A stretch of the run's context, by ordinal. What has been dropped is missing. Do not change them."""

    def add_message(self, message: object) -> int:
        """Append to the context. It commits with this step's move or this action's outcome, or not at all."""

    def writes(self) -> Sequence[Write]:
        """The ledger's writing calls of this run and its descendants, oldest first."""

    @property
    def workflow(self) -> str: ...

    @property
    def labels(self) -> Mapping[str, str]: ...

    @property
    def long_term(self) -> LongTerm: ...

    def calls_made(self, action: str) -> Sequence[Mapping[str, Any]]:
        """The arguments of this run's finished calls to an action, oldest first. A fork has its original's too."""


current: ContextVar[Scope | None] = ContextVar("agentflow_scope", default=None)


def require(what: str) -> Scope:
    scope = current.get()
    if scope is None:
        raise DefinitionError(f"{what} works only inside a step or an action.")
    return scope
