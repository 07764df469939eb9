"""Runs and obligations as JSON, the same from the API and from the command line."""

import copy
from collections import defaultdict
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

from django.conf import settings
from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

from agentflow.engine.costs import spending
from agentflow.engine.models import Run
from agentflow.engine.reviews import choices, receipts
from agentflow.engine.statuses import Status
from agentflow.outside.models import OutsideCall, call_of
from approvals import freshness, owners, votes
from approvals import models as approvals
from audit import codec
from audit.sensitive.masks import Mask

# Written out in schemas, where its name would clash with that of a run's status.
ObligationStatus = Annotated[approvals.Status, WithJsonSchema({"type": "string", "enum": approvals.Status.values})]

_FROM_THE_REQUEST = ("action", "action_version", "asked_by", "started_by", "requested_by")
_FROM_THE_ROW = (
    *("reviewers", "barred", "quorum", "stage", "is_escalated", "is_undecidable"),
    *("revision", "digest", "created_at", "deadline", "settled_at"),
)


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
        description="approval, signal, timer, child, budget, doubt, operator (a failed undo or a repeat), "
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
        description="Each has a `block`: alert, check, reasoning, facts, table, file."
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


def describe_run(
    run: Run, *, with_state: bool, cost: spending.Total | None = None, masked: bool = True
) -> dict[str, Any]:
    """Fits `RunOut`. It is built by hand, since pydantic's JSON cannot carry every text that a state can."""
    ending, mask = {} if run.erased_at else run.ending, run.mask if masked else Mask()
    described = {
        **{name: getattr(run, name) for name in ("id", "workflow", "version", "key", "title", "status", "step")},
        "waiting_for": run.stand if run.status == Status.WAITING else None,
        "state": mask.hide_fields(run.read_state().value) if with_state and not run.erased_at else None,
        "note": mask.hide(ending.get("note")) if with_state or run.rolls_back_id else None,
        "error": {"cause": run.cause, "message": mask.text(ending["message"])} if run.status == Status.FAILED else None,
        "seq": run.seq,
        "parent": run.parent_id,
        "child_count": run.child_count,
        "forked_from": run.forked_from_id,
        "rolls_back": run.rolls_back_id,
        "started_by": run.started_by,
        "requested_by": run.requested_by or None,
        "labels": run.labels,
        "cost": vars(cost or spending.total(spending.of_family(run))),
        "created_at": run.created_at,
        "erased": run.erased_at is not None,
        "url": settings.AGENTFLOW_URL + run.get_absolute_url(),
    }
    plain: dict[str, Any] = codec.plain(described)
    return plain


def describe_obligation(
    obligation: approvals.Obligation, *, masked: bool = True, alone: bool = False
) -> dict[str, Any]:
    """Fits `ObligationOut`. What is asked comes from what the digest covers, and who has it now from the row."""
    if is_erased := obligation.keyring.is_erased:
        obligation = _hollow(obligation)
    request, offer = obligation.request, choices.offer(obligation)
    edit, previous = request.get("edit"), request.get("previous")
    mask = obligation.mask if masked else Mask()
    decisions = sorted(obligation.decisions.all(), key=lambda each: each.pk)
    for each in decisions if is_erased else ():
        each.words = {"comment": "", "answer": None}
    # These take several queries, so a list goes without.
    owner = owners.owner_of(obligation) if alone and obligation.is_pending else None
    noted = owner.progress(obligation) if owner else []
    described = {
        **{name: getattr(obligation, name) for name in ("id", "kind", "status")},
        "run": obligation.owner_id if obligation.owner_kind == Run.subject_kind else None,
        **{name: request[name] for name in _FROM_THE_REQUEST},
        "title": mask.text(request["title"]),
        "arguments": request["arguments"] and mask.hide_fields(request["arguments"]),
        "evidence": [mask.hide_fields(block, but=("block", "passed")) for block in request["evidence"]],
        "wording": mask.hide_fields(request["wording"]),
        "call": (call := call_of(obligation)) and _describe_call(call),
        "asked_of": _asked_of(request) if call and not is_erased else None,
        "reversible": request.get("reversible"),
        "choices": [{name: getattr(each, name) for name in ChoiceOut.model_fields} for each in offer.choices],
        "may_arrive_until": offer.may_arrive_until,
        "notes": [mask.text(each.text) for each in noted],
        "withdrawn_because": mask.hide(receipts.why_withdrawn(obligation)),
        "valid_for_seconds": request["valid_for"].total_seconds() if request["valid_for"] else None,
        "fresh_sign_in_seconds": within.total_seconds() if (within := freshness.demanded(obligation)) else None,
        **{name: getattr(obligation, name) for name in _FROM_THE_ROW},
        "stages": [_describe_stage(obligation, index) for index in range(len(obligation.stages))]
        if obligation.reviewers and not is_erased
        else [],
        "assignee": obligation.assignee or None,
        "offered": [choice.value for choice in votes.offered(obligation)] if not is_erased else [],
        "conditional": request.get("conditional", False),
        "editable": request.get("editable", []),
        "schema": request.get("schema"),
        "edit": edit and {"by": edit["by"], "before": mask.hide(edit["from"]), "original": mask.hide(edit["original"])},
        "previous": previous and previous["obligation"],
        "decisions": [
            {
                "decision": each.choice,
                "actor": each.actor,
                "at": each.at,
                "digest": each.digest,
                "comment": mask.text(each.words["comment"]),
                "answer": mask.hide(each.words["answer"]),
                "conditions": mask.hide(each.conditions),
                "on_behalf_of": each.on_behalf_of or None,
                "rule": each.rule or None,
                "revision": each.revision,
                "stage": None if each.rule or each.stage < 0 else each.stage,
            }
            for each in decisions
        ],
        "erased": is_erased,
        "url": settings.AGENTFLOW_URL + obligation.get_absolute_url(),
    }
    plain: dict[str, Any] = codec.plain(described)
    return plain


def describe_redemption(call: OutsideCall) -> dict[str, Any]:
    approval = call.obligation
    return {
        **{name: getattr(approval, name) for name in ("id", "action", "digest")},
        "arguments": approval.request["arguments"],
        "effect_key": call.effect_key,
        "report_by": call.report_by,
    }


def _asked_of(request: dict[str, Any]) -> dict[str, Any]:
    return {**request["asked_stages"][0], "by_rule": request["by_rule"], "labels": request["labels"]}


def _describe_call(call: OutsideCall) -> dict[str, Any]:
    row = {name: getattr(call, name) for name in ("status", "effect_key", "valid_until", "redeemed_at", "report_by")}
    return {**row, "result": call.outcome.get("result"), "message": call.outcome.get("message")}


def _hollow(erased: approvals.Obligation) -> approvals.Obligation:
    """A copy with as much of a request as its row still tells."""
    hollow = copy.copy(erased)
    told = {name: getattr(erased, name) or None for name in ("title", "action", "asked_by", "started_by")}
    hollow.request = defaultdict(lambda: None, {**told, "evidence": [], "wording": {}})
    return hollow


def _describe_stage(obligation: approvals.Obligation, index: int) -> dict[str, Any]:
    stage = obligation.stages[index]
    groups = obligation.reviewers if index == obligation.stage else obligation.groups_at(index)
    return {"reviewers": groups, "quorum": stage["quorum"], "why": stage.get("why")}
