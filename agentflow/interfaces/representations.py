"""Runs and obligations as JSON, the same from the API and from the command line."""

import copy
from collections import defaultdict
from typing import Any

from django.conf import settings

from agentflow.engine.costs import spending
from agentflow.engine.models import Run
from agentflow.engine.reviews import choices, receipts
from agentflow.engine.statuses import Status
from agentflow.outside.models import OutsideCall, call_of
from approvals import freshness, owners, votes
from approvals import models as approvals
from audit import codec
from audit.sensitive.masks import Mask

_FROM_THE_REQUEST = ("action", "action_version", "asked_by", "started_by", "requested_by")
_OF_A_CHOICE = ("label", "consequence", "answer")
_FROM_THE_ROW = (
    *("reviewers", "barred", "quorum", "stage", "is_escalated", "is_undecidable"),
    *("revision", "digest", "created_at", "deadline", "settled_at"),
)


def describe_run(
    run: Run, *, with_state: bool, cost: spending.Total | None = None, masked: bool = True
) -> dict[str, Any]:
    """Fits `schemas.RunOut`. It is built by hand, since pydantic's JSON cannot carry every text that a state can."""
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
    """Fits `schemas.ObligationOut`. What is asked is what the digest covers. Who has it now is on the row."""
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
        "choices": [{name: getattr(each, name) for name in _OF_A_CHOICE} for each in offer.choices],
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
