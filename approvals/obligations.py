"""An obligation's life: opened, revised, passed from stage to stage, and settled."""

import hashlib
import secrets
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet

from approvals import happenings, owners, staffing, stages
from approvals.models import OF_THE_POLICY, Kind, Obligation, Status, in_words
from approvals.owners import Reading
from approvals.rules import judging, rulings, totals, versions
from audit import clock, codec, release
from audit.database import storing
from audit.encryption import keys
from audit.models import SYSTEM
from audit.sensitive import masks
from audit.text import for_column
from audit.trails import Trail

REQUEST_FORMAT = 1
OPENED = {
    Kind.APPROVAL: "obligation.opened",
    Kind.QUESTION: "question.opened",
    Kind.IN_DOUBT: "doubt.opened",
    Kind.UNDO_FAILED: "undo_failed.opened",
    Kind.REPEAT: "repeat.opened",
}


@dataclass(frozen=True, kw_only=True)
class Request:
    """All that the page shows of an obligation, and so all that its digest covers."""

    kind: Kind = Kind.APPROVAL
    title: str
    asked_by: str
    started_by: str
    requested_by: str | None = None
    forked_by: str | None = None
    action: str | None = None
    action_version: int | None = None
    arguments: Mapping[str, Any] | None = None
    reversible: bool | None = None
    """Whether the call can be undone. None where that does not arise."""
    labels: Mapping[str, str] = field(default_factory=dict)
    reviewers: Sequence[str] = ()
    quorum: int = 1
    asked_stages: Sequence[stages.Stage] = ()
    """In place of `reviewers` and `quorum`, which stand for a single stage."""
    required_stages: Sequence[stages.Stage] = ()
    """Those that depend on the arguments, and so are worked out again after an edit."""
    barred: Sequence[str] = ()
    timeout: timedelta | None = None
    valid_for: timedelta | None = None
    remind_after: timedelta | None = None
    escalate_to: Sequence[str] = ()
    escalate_after: timedelta | None = None
    editable: Sequence[str] = ()
    schema: Mapping[str, Any] | None = None
    """The JSON Schema of the arguments, if any can be edited, or of a question's answer."""
    model: str | None = None
    """How the owner finds a question's type again."""
    returnable: bool = False
    conditional: bool = False
    bulk: bool = True
    by_rule: bool = False
    fresh_sign_in: timedelta | None = None
    """How recently each approver must have signed in."""
    outsiders: bool = False
    disclose: bool = False
    """Whether messages may show the call."""
    follows_a_no: bool = False
    """Whether a call like it may have been refused before, so that no rule should approve it."""
    is_from_outside: bool = False
    """Its reviewers are an outside agent's choice, which must not get it round a limit."""
    previous: Obligation | None = None
    """The request that this one follows, having been sent back or turned down."""
    evidence: Sequence[Mapping[str, Any]] = ()
    wording: Mapping[str, str] = field(default_factory=dict)


def alert(text: str) -> dict[str, Any]:
    """A block of evidence, for what the product itself must warn of."""
    return {"block": "alert", "text": text, "was": None, "now": None}


def open_for(trail: Trail[Any], request: Request, ruling: rulings.Ruling | None = None) -> Obligation:
    """Open an obligation that belongs to the trail's subject, in the caller's transaction.

    The policy is applied to a call, unless its `ruling` is given. The caller must then let `rules.voting` have its say.
    """
    owner = trail.subject
    obligation = Obligation(keyring=owner.keyring, owner_kind=owner.subject_kind, owner_id=owner.id)
    _open(obligation, trail, request, ruling)
    return obligation


@transaction.atomic
def open_alone(request: Request) -> Obligation:
    """Open a free-standing obligation, with keys and a trail of its own."""
    from approvals.rules import voting  # It decides, and deciding imports this module.

    obligation = Obligation(id=uuid.uuid4(), labels=dict(request.labels))
    obligation.keyring = keys.new_keyring(obligation.id)
    obligation.keyring.save(force_insert=True)
    trail = Trail(obligation, clock.now())
    _open(obligation, trail, request, None)
    voting.cast(trail, obligation)
    trail.save()
    return obligation


def _open(obligation: Obligation, trail: Trail[Any], request: Request, ruling: rulings.Ruling | None) -> None:
    obligation.kind = request.kind
    title = trail.subject.mask.text(masks.without_watched(request.title)) if obligation.owner_id else request.title
    obligation.title = for_column(title)
    obligation.asked_by, obligation.started_by = request.asked_by, request.started_by
    obligation.action = request.action or ""
    obligation.barred = list(request.barred)
    obligation.has_alert = any(block["block"] == "alert" for block in request.evidence)
    obligation.allows_bulk = request.bulk
    obligation.created_at = trail.now
    obligation.deadline = trail.now + request.timeout if request.timeout else None
    if request.timeout:
        obligation.remind_at = trail.now + (request.remind_after or request.timeout / 2)
        if request.escalate_to:
            obligation.escalate_at = trail.now + (request.escalate_after or request.timeout * 0.75)
    earlier = request.previous
    only_stage = [{"reviewers": list(request.reviewers), "quorum": request.quorum}] if request.reviewers else []
    terms = {
        **vars(request),
        "asked_stages": request.asked_stages or only_stage,
        "previous": earlier and _as_previous(earlier),
    }
    if _is_under_rules(obligation):
        terms |= rulings.on_opening(obligation.id, terms, trail.now, ruling)
    shown = _seal(obligation, terms)
    obligation.seats = staffing.open_seats(obligation)
    storing.insert([obligation])
    about = obligation.action if obligation.is_for_operators else in_words(obligation.reviewers)
    data = {"digest": obligation.digest, "request": shown, "code": release.running()}
    trail.append(OPENED[request.kind], about=about, ref=obligation.id, data=data)
    if not ruled(obligation):
        happenings.announce(trail, obligation, "addressed")


def ruled(obligation: Obligation) -> dict[str, str] | None:
    """The `choice`, `rule` and `reason`, if a rule decides it as soon as it is opened."""
    decision: dict[str, str] | None = obligation.request.get("ruling", {}).get("decision")
    return decision


def _is_under_rules(obligation: Obligation) -> bool:
    return obligation.kind == Kind.APPROVAL and bool(obligation.action) and obligation.owner_kind != OF_THE_POLICY


def revise(trail: Trail[Any], obligation: Obligation, edit: Reading, editor: str) -> None:
    """An edit makes a new revision, on which no earlier vote counts."""
    old = obligation.request
    # The author's button and outcome may quote the arguments as they were.
    wording = {**old["wording"], "button": "Approve as edited", "approved": f"{old['action']} runs once, as edited."}
    original = old["edit"]["original"] if old.get("edit") else old["arguments"]
    changes = {
        "arguments": edit.value,
        "required_stages": edit.required_stages,
        "edit": {"by": editor, "from": old["arguments"], "original": original},
        "wording": wording,
    }
    if _is_under_rules(obligation):
        changes |= rulings.on_edit(obligation.id, {**old, **changes}, trail.now)
        obligation.moves = _moves_within_limits(obligation.moves, {**old, **changes})
    obligation.revision += 1
    obligation.current_decisions, obligation.counted, obligation.stage = [], [], 0
    shown = _seal(obligation, {**old, **changes})
    obligation.save()
    trail.append(
        "obligation.edited", actor=editor, ref=obligation.id, data={"digest": obligation.digest, "request": shown}
    )
    if owner := owners.owner_of(obligation):
        owner.revised(trail, obligation, edit)


def _moves_within_limits(moves: Mapping[str, str], edited: Mapping[str, Any]) -> dict[str, str]:
    """A move outlasts an edit, unless no admin could have moved the edited call there."""
    document, case = versions.current().document, judging.Case.of(edited)
    return {stage: group for stage, group in moves.items() if not judging.exceeded_limit(document, case, group)}


def pass_on(trail: Trail[Any], obligation: Obligation, stage: int, *, counted: list[str]) -> None:
    """After an approval that is not the last: to whoever comes next."""
    is_new = stage != obligation.stage or (obligation.revision > 1 and len(obligation.current_decisions) == 1)
    obligation.counted, obligation.assignee = counted, ""
    if stage != obligation.stage:
        _address(obligation, stage)
        trail.append("obligation.passed_on", about=" or ".join(obligation.reviewers), ref=obligation.id)
    obligation.save(update_fields=["counted", "assignee", "stage", "reviewers", "audience", "quorum"])
    if is_new:
        happenings.announce(trail, obligation, "addressed")


def _seal(obligation: Obligation, terms: Mapping[str, Any]) -> dict[str, Any]:
    """Store this revision's request, and address it to its first stage."""
    required = stages.tightened(terms["asked_stages"], terms["required_stages"])
    first = required[0] if required else {"reviewers": [], "quorum": 1}
    shown = {
        **terms,
        "format": REQUEST_FORMAT,
        "salt": secrets.token_hex(16),
        "obligation": obligation.id,
        "revision": obligation.revision,
        "deadline": obligation.deadline,
        "stages": required,
        "reviewers": first["reviewers"],
        "quorum": first["quorum"],
    }
    obligation.warnings = sum(block["block"] == "check" and not block["passed"] for block in terms["evidence"])
    encoded = codec.encode(shown)
    obligation.digest = hashlib.sha256(encoded).hexdigest()
    obligation.request_box = obligation.cipher.encrypt(encoded, obligation.request_place)
    obligation.request = codec.decode(encoded)
    _address(obligation, 0)
    return shown


def _address(obligation: Obligation, index: int) -> None:
    obligation.stage, obligation.quorum = index, obligation.stages[index]["quorum"]
    obligation.reviewers = obligation.groups_at(index)
    obligation.audience = list(dict.fromkeys([*obligation.audience, *obligation.reviewers]))


def _as_previous(earlier: Obligation) -> dict[str, Any]:
    last = earlier.current_decisions[-1]
    said = {"status": earlier.status, "by": last.actor, "at": last.at, "comment": last.words["comment"]}
    return {
        "obligation": earlier.id,
        **said,
        **{name: earlier.request[name] for name in ("title", "arguments", "evidence")},
    }


def settle(trail: Trail[Any], obligation: Obligation, status: Status, actor: str = SYSTEM) -> None:
    """End a locked, pending obligation, and let its owner react in the same commit."""
    obligation.status, obligation.settled_at = status, trail.now
    storing.update(obligation, "status", "settled_at")
    trail.append(f"obligation.{status}", actor=actor, ref=obligation.id)
    if status != Status.APPROVED and _is_under_rules(obligation):
        totals.give_back(obligation.id)
    if owner := owners.owner_of(obligation):
        owner.settled(trail, obligation)
    happenings.announce(trail, obligation, "settled")


def expire_if_late(trail: Trail[Any], obligation: Obligation) -> None:
    if obligation.is_pending and obligation.deadline is not None and obligation.deadline <= trail.now:
        settle(trail, obligation, Status.EXPIRED)


def expire(seen: Obligation) -> None:
    with owners.locked(seen) as (trail, obligation):
        expire_if_late(trail, obligation)


def overdue() -> QuerySet[Obligation]:
    late = Obligation.objects.filter(status=Status.PENDING, deadline__lte=clock.Now())
    return late.order_by(F("deadline").asc(nulls_first=True))


def withdraw_approvals(trail: Trail[Any], actor: str) -> None:
    """Take back what the trail's locked subject has asked. Doubts stay: they are about what already happened."""
    asked = Obligation.objects.filter(owner_id=trail.subject.id, status=Status.PENDING).exclude(kind=Kind.IN_DOUBT)
    for obligation in asked.select_for_update(no_key=True).order_by("created_at", "id"):
        settle(trail, obligation, Status.WITHDRAWN, actor)
