"""What a step is told, besides its state."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self


class Failure(str):
    """Why the last move took its `failed=` way: a sentence, with a `cause` to branch on."""

    cause: str

    def __new__(cls, message: str, cause: str = "error") -> Self:
        failure = super().__new__(cls, message)
        failure.cause = cause
        return failure


@dataclass(frozen=True)
class Decision:
    """The settled obligation that led to this step."""

    obligation: str
    status: str
    by: list[str]
    comment: str
    at: datetime
    arguments: dict[str, Any] | None
    """As they were decided on, with any edit."""
    edited_from: dict[str, Any] | None = None
    """The arguments that the step gave, if a reviewer changed them."""
    conditions: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Write:
    """An effect that writes, as the ledger has it. Its values are as stored, without the action's types."""

    key: str
    workflow: str
    is_own: bool
    """False for a descendant's."""
    action: str
    arguments: dict[str, Any]
    status: str
    result: Any = None
    error: str = ""
    decision: Decision | None = None


@dataclass(frozen=True)
class Context:
    run_id: str
    step: str
    now: datetime
    """The database's time when the step began."""
    attempt: int = 1
    key: str | None = None
    requested_by: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    result: Any = None
    """What the last move produced: a result, a signal's payload, an answer or the children's final states."""
    signal: str | None = None
    decision: Decision | None = None
    error: Failure | None = None
