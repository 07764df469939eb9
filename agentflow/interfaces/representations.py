"""A run as JSON, the same from the API and from the command line."""

from datetime import datetime
from typing import Any
from uuid import UUID

from django.conf import settings
from pydantic import BaseModel, Field

from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from audit import codec


class RunError(BaseModel):
    cause: str
    message: str


class RunOut(BaseModel):
    id: UUID
    workflow: str
    version: int
    key: str | None
    title: str
    status: Status
    step: str
    waiting_for: str | None = Field(description="approval, signal, timer, child, doubt or once.")
    state: dict[str, Any] | None = Field(description="Null for whoever may see the run but not its state.")
    note: str | None = Field(description="How a completed run says that it ended. Hidden along with the state.")
    error: RunError | None
    seq: int = Field(description="The number of the run's latest event.")
    parent: UUID | None
    started_by: str
    requested_by: str | None
    labels: dict[str, str]
    created_at: datetime
    url: str


def describe_run(run: Run, *, with_state: bool) -> dict[str, Any]:
    """Fits `RunOut`. It is built by hand, since pydantic's JSON cannot carry every text that a state can."""
    ending = run.ending
    described = {
        **{name: getattr(run, name) for name in ("id", "workflow", "version", "key", "title", "status", "step")},
        "waiting_for": run.stand if run.status == Status.WAITING else None,
        "state": run.read_state().value if with_state else None,
        "note": ending.get("note") if with_state else None,
        "error": {"cause": run.cause, "message": ending["message"]} if run.status == Status.FAILED else None,
        "seq": run.seq,
        "parent": run.parent_id,
        "started_by": run.started_by,
        "requested_by": run.requested_by or None,
        "labels": run.labels,
        "created_at": run.created_at,
        "url": settings.AGENTFLOW_URL + run.get_absolute_url(),
    }
    plain: dict[str, Any] = codec.plain(described)
    return plain
