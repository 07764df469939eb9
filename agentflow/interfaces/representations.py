"""Runs and obligations as JSON, the same from the API and from the command line."""

from datetime import datetime
from typing import Annotated, Any
from uuid import UUID

from django.conf import settings
from pydantic import BaseModel, Field, WithJsonSchema

from agentflow.engine import choices, receipts
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from approvals import models as approvals
from audit import codec

# Written out in schemas, where its name would clash with that of a run's status.
ObligationStatus = Annotated[approvals.Status, WithJsonSchema({"type": "string", "enum": approvals.Status.values})]

_FROM_THE_REQUEST = (
    *("title", "action", "action_version", "arguments", "evidence", "wording"),
    *("asked_by", "started_by", "requested_by", "reviewers", "barred", "quorum"),
)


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
    waiting_for: str | None = Field(
        description="approval, signal, timer, child, doubt, operator (a failed undo or a repeat), "
        "once (another run's call with the same key) or effect (a call that a rollback may have to undo)."
    )
    state: dict[str, Any] | None = Field(description="Null for whoever may see the run but not its state.")
    note: str | None = Field(
        description="How a completed run says that it ended. Hidden along with the state, but for a rollback."
    )
    error: RunError | None
    seq: int = Field(description="The number of the run's latest event.")
    parent: UUID | None
    child_count: int = Field(description="Of all its spawns, started or not.")
    forked_from: UUID | None
    rolls_back: UUID | None = Field(description="For a rollback, the run whose calls it undoes.")
    started_by: str
    requested_by: str | None
    labels: dict[str, str]
    created_at: datetime
    url: str


class DecisionOut(BaseModel):
    decision: approvals.Choice
    actor: str
    at: datetime
    digest: str
    comment: str
    answer: Any


class ChoiceOut(BaseModel):
    label: str
    consequence: str
    answer: dict[str, bool] = Field(description="What to send as the decision's `answer`.")


class ObligationOut(BaseModel):
    id: UUID
    kind: approvals.Kind
    status: ObligationStatus
    run: UUID | None
    title: str
    action: str | None = Field(description="Null for a plain sign-off.")
    action_version: int | None
    arguments: dict[str, Any] | None = Field(description="Exactly what will run.")
    reversible: bool | None = Field(
        description="Whether the call can be undone. Null if not known, or beside the point."
    )
    choices: list[ChoiceOut] = Field(description="What an operator can answer now. Empty for an approval.")
    may_arrive_until: datetime | None = Field(description="Until then, not finding a call in doubt proves nothing.")
    withdrawn_because: str | None
    evidence: list[dict[str, Any]] = Field(
        description="Each has a `block`: alert, check, reasoning, facts, table, file."
    )
    wording: dict[str, str] = Field(description="The `button`, and what follows: `approved`, `rejected`, `timed_out`.")
    asked_by: str
    started_by: str
    requested_by: str | None
    reviewers: list[str] = Field(description="The groups whose members may decide.")
    barred: list[str] = Field(description="Who may not, because the request is their own.")
    quorum: int
    valid_for_seconds: float | None = Field(description="How long an approval stays good.")
    revision: int
    digest: str = Field(description="Covers the whole request. A decision names the one that it saw.")
    decisions: list[DecisionOut]
    created_at: datetime
    deadline: datetime | None
    settled_at: datetime | None
    url: str


def describe_run(run: Run, *, with_state: bool) -> dict[str, Any]:
    """Fits `RunOut`. It is built by hand, since pydantic's JSON cannot carry every text that a state can."""
    ending = run.ending
    described = {
        **{name: getattr(run, name) for name in ("id", "workflow", "version", "key", "title", "status", "step")},
        "waiting_for": run.stand if run.status == Status.WAITING else None,
        "state": run.read_state().value if with_state else None,
        "note": ending.get("note") if with_state or run.rolls_back_id else None,
        "error": {"cause": run.cause, "message": ending["message"]} if run.status == Status.FAILED else None,
        "seq": run.seq,
        "parent": run.parent_id,
        "child_count": run.child_count,
        "forked_from": run.forked_from_id,
        "rolls_back": run.rolls_back_id,
        "started_by": run.started_by,
        "requested_by": run.requested_by or None,
        "labels": run.labels,
        "created_at": run.created_at,
        "url": settings.AGENTFLOW_URL + run.get_absolute_url(),
    }
    plain: dict[str, Any] = codec.plain(described)
    return plain


def describe_obligation(obligation: approvals.Obligation) -> dict[str, Any]:
    """Fits `ObligationOut`. What is asked comes from the request that the digest covers, not from the row's copies."""
    request, offer = obligation.request, choices.offer(obligation)
    decisions = sorted(obligation.decisions.all(), key=lambda each: each.pk)
    described = {
        **{name: getattr(obligation, name) for name in ("id", "kind", "status")},
        "run": obligation.owner_id if obligation.owner_kind == Run.subject_kind else None,
        **{name: request[name] for name in _FROM_THE_REQUEST},
        "reversible": request.get("reversible"),
        "choices": [{name: getattr(each, name) for name in ChoiceOut.model_fields} for each in offer.choices],
        "may_arrive_until": offer.may_arrive_until,
        "withdrawn_because": receipts.why_withdrawn(obligation),
        "valid_for_seconds": request["valid_for"].total_seconds() if request["valid_for"] else None,
        **{name: getattr(obligation, name) for name in ("revision", "digest", "created_at", "deadline", "settled_at")},
        "decisions": [
            {
                "decision": each.choice,
                "actor": each.actor,
                "at": each.at,
                "digest": each.digest,
                "comment": each.words["comment"],
                "answer": each.words["answer"],
            }
            for each in decisions
        ],
        "url": settings.AGENTFLOW_URL + obligation.get_absolute_url(),
    }
    plain: dict[str, Any] = codec.plain(described)
    return plain
