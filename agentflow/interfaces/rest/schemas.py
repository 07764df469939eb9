"""What the OpenAPI description says of runs and obligations. `representations` builds them."""

from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from agentflow.engine.statuses import Status
from approvals import models as approvals

# Written out in schemas, where its name would clash with that of a run's status.
ObligationStatus = Annotated[approvals.Status, WithJsonSchema({"type": "string", "enum": approvals.Status.values})]


class RunError(BaseModel):
    cause: str
    message: str


class CostOut(BaseModel):
    usd: Decimal = Field(description="Of the calls whose cost is known.")
    unknown_calls: int = Field(description="Calls of unknown cost, which `usd` leaves out.")
    calls: int
    input_tokens: int = Field(description="With those read from the cache, and those written to it.")
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int


class RunOut(BaseModel):
    id: UUID
    workflow: str
    version: int
    key: str | None
    title: str
    status: Status
    step: str
    waiting_for: str | None = Field(
        description="approval, question, signal, timer, child, budget, doubt, operator (a failed undo or a repeat), "
        "once (another run's call with the same key), stopped (the stop switch), limit (its turn under one) "
        "or effect (a call that a rollback may have to undo)."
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
    cost: CostOut = Field(description="With that of its descendants.")
    created_at: datetime
    erased: bool = Field(description="If so, it has no state, note, key or labels any more.")
    url: str


class DecisionOut(BaseModel):
    decision: approvals.Choice
    actor: str
    at: datetime
    digest: str
    comment: str
    answer: Any
    conditions: list[str]
    on_behalf_of: str | None = Field(description="Whose delegate the actor was.")
    rule: str | None = Field(description="The rule that decided, if no person did.")
    revision: int = Field(description="Only decisions on the obligation's current revision count.")
    stage: int | None = Field(description="The index of the stage at which it counts, if any.")


class StageOut(BaseModel):
    reviewers: list[str]
    quorum: int
    why: str | None = Field(description="Why it is required, if a rule or the action requires it.")


class EditOut(BaseModel):
    by: str
    before: dict[str, Any] = Field(description="The arguments of the previous revision.")
    original: dict[str, Any] = Field(description="The arguments that were first asked for.")


class ChoiceOut(BaseModel):
    label: str
    consequence: str
    answer: dict[str, bool] = Field(description="What to send as the decision's `answer`.")


class CallOut(BaseModel):
    status: Literal["intended", "started", "done", "failed", "in_doubt", "dropped"] = Field(
        description="`started` once it is redeemed. `dropped` if its approval can no longer be."
    )
    effect_key: str
    valid_until: datetime | None = Field(description="Until when its approval can be redeemed.")
    redeemed_at: datetime | None
    report_by: datetime | None
    result: Any
    message: str | None


class AskedOfOut(BaseModel):
    reviewers: list[str]
    quorum: int
    by_rule: bool
    labels: dict[str, str]


class RedemptionOut(BaseModel):
    id: UUID
    action: str
    arguments: dict[str, Any] = Field(description="As approved, with any edit. Make the call with exactly these.")
    effect_key: str = Field(description="For the other system's idempotency key.")
    digest: str
    report_by: datetime


def _by_its_alias(described: dict[str, Any]) -> None:
    """ninja describes an answer by its fields' names, and pydantic keeps the name `schema` for itself."""
    names = {"json_schema": "schema"}
    described["properties"] = {names.get(name, name): item for name, item in described["properties"].items()}
    described["required"] = [names.get(name, name) for name in described["required"]]


class ObligationOut(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True, json_schema_extra=_by_its_alias)

    id: UUID
    kind: approvals.Kind
    status: ObligationStatus
    run: UUID | None
    title: str
    action: str | None = Field(description="Null for a plain sign-off.")
    action_version: int | None
    arguments: dict[str, Any] | None = Field(description="Exactly what will run, but that sensitive values are masked.")
    call: CallOut | None = Field(description="Of a free-standing obligation: what has become of its call.")
    asked_of: AskedOfOut | None = Field(description="Of a free-standing obligation: its agent's terms, before rules.")
    reversible: bool | None = Field(
        description="Whether the call can be undone. Null if not known, or beside the point."
    )
    choices: list[ChoiceOut] = Field(description="What an operator can answer now. Empty for an approval.")
    may_arrive_until: datetime | None = Field(description="Until then, not finding a call in doubt proves nothing.")
    withdrawn_because: str | None
    notes: list[str]
    evidence: list[dict[str, Any]] = Field(
        description="Each has a `block`: alert, check, reasoning, facts, table, diff, markdown, link, file or image."
    )
    wording: dict[str, str] = Field(description="The `button`, and what follows: `approved`, `rejected`, `timed_out`.")
    asked_by: str
    started_by: str
    requested_by: str | None
    reviewers: list[str] = Field(description="The groups whose members may decide now.")
    barred: list[str] = Field(description="Who may not, because the request is their own, or they moved it.")
    quorum: int = Field(description="Of the current stage.")
    stages: list[StageOut] = Field(description="Who must approve, in order.")
    stage: int = Field(description="The index of the current stage.")
    assignee: str | None = Field(description="Who has claimed it, or been handed it.")
    is_escalated: bool
    is_undecidable: bool = Field(description="Too few people are able to decide it.")
    offered: list[approvals.Choice] = Field(description="What a `decision` can be.")
    conditional: bool = Field(description="Whether an approval can carry `conditions`.")
    editable: list[str] = Field(description="The arguments that an approval can change.")
    json_schema: dict[str, Any] | None = Field(
        alias="schema", description="The JSON Schema of a question's answer, or of arguments that can be edited."
    )
    edit: EditOut | None = Field(description="The latest edit.")
    previous: UUID | None = Field(description="The request that this one follows, which was sent back or rejected.")
    valid_for_seconds: float | None = Field(description="How long an approval stays good.")
    fresh_sign_in_seconds: float | None = Field(
        description="How recently an approver must have signed in. If set, only the page can approve."
    )
    revision: int
    digest: str = Field(description="Covers the whole request. A decision names the one that it saw.")
    decisions: list[DecisionOut]
    created_at: datetime
    deadline: datetime | None
    settled_at: datetime | None
    erased: bool = Field(description="If so, what was asked and what was said are empty.")
    url: str
