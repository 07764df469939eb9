"""The API's answers. Fields that a later server adds are kept, and a status that it adds is never an approval."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict


class _Record(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)


class RunError(_Record):
    cause: str
    message: str


class Run(_Record):
    id: str
    workflow: str
    status: str
    step: str
    state: dict[str, Any] | None
    note: str | None
    error: RunError | None
    url: str

    @property
    def has_ended(self) -> bool:
        return self.status in ("completed", "failed", "cancelled")


class Decision(_Record):
    decision: str
    actor: str
    comment: str


class Call(_Record):
    status: str
    result: Any
    message: str | None


class Obligation(_Record):
    id: str
    status: str
    title: str
    action: str | None
    arguments: dict[str, Any] | None
    decisions: list[Decision]
    call: Call | None
    stages: list[dict[str, Any]]
    reviewers: list[str]
    is_undecidable: bool
    deadline: datetime | None
    erased: bool
    url: str

    @property
    def has_ended(self) -> bool:
        return self.status != "pending"


class Approval(_Record):
    """Leave to make one call, once, with exactly these arguments."""

    id: str
    action: str
    arguments: dict[str, Any]
    effect_key: str
