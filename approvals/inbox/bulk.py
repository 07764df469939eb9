"""Deciding several requests at once. Each is shown whole, is bound to its own digest, and stands or falls alone."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from approvals import access, deciding, owners, refusals
from approvals.errors import NotAllowed, NotVisible, Refused
from approvals.models import Kind, Obligation
from audit import editing
from audit.access import Account

LIMIT = 25


@dataclass(frozen=True)
class Outcome:
    obligation: Obligation | None
    """As committed. None if the account may not see it."""
    refusal: str = ""


def found(account: Account, ids: list[UUID]) -> list[Obligation]:
    visible = access.visible_to(account).select_related("keyring").in_bulk(ids)
    return [visible[each] for each in ids if each in visible]


def shown(account: Account, ids: list[UUID]) -> list[dict[str, Any]]:
    return [_item(account, each) for each in found(account, ids)]


def decide_each(
    account: Account, digests: dict[UUID, str], choice: str, comment: str, signed_in_at: datetime | None = None
) -> list[Outcome]:
    return [_decide(account, each, digest, choice, comment, signed_in_at) for each, digest in digests.items()]


def refuse_each(account: Account, digests: dict[UUID, str], choice: str) -> None:
    refusal = NotAllowed("Deciding in bulk takes the reviewer role.")
    for each in digests:
        refusals.record(refusals.Attempt(each, account, "bulk", choice), refusal)


def _decide(
    account: Account, obligation_id: UUID, digest: str, choice: str, comment: str, signed_in_at: datetime | None
) -> Outcome:
    seen = access.find(account, obligation_id)
    try:
        with refusals.recorded(refusals.Attempt(obligation_id, account, "bulk", choice)):
            if seen is None:
                raise NotVisible
            # No lock is needed for this: an edit changes neither the evidence nor the author's terms.
            if reason := _why_only_singly(seen):
                raise NotAllowed(reason)
            return Outcome(
                deciding.decide(
                    obligation_id, account, choice, digest, comment=comment, route="bulk", signed_in_at=signed_in_at
                )
            )
    except Refused as refusal:
        return Outcome(seen, str(refusal))


def _why_only_singly(obligation: Obligation) -> str | None:
    if obligation.kind != Kind.APPROVAL:
        return "This needs an answer of its own. Open it to answer."
    if not obligation.request.get("bulk", True):
        return "Its workflow does not allow deciding this in bulk. Open it to decide."
    if obligation.has_alert:
        return "This has an alert, so it cannot be decided in bulk. Open it to decide."
    return None


def _item(account: Account, obligation: Obligation) -> dict[str, Any]:
    asked, owner = obligation.request, owners.owner_of(obligation)
    if not obligation.is_pending:
        why_not: str | None = f"This request is already {obligation.status}."
    elif account.username in obligation.counted:
        why_not = "Your approval, or one given for you, already counts."
    else:
        why_not = access.why_not(account, obligation) or _why_only_singly(obligation)
    original = asked["edit"]["original"] if asked.get("edit") else None
    edited = editing.changed_names(original, asked["arguments"]) if original else []
    return {
        "obligation": obligation,
        "asked": asked,
        "why_not": why_not,
        "alerts": [block for block in asked["evidence"] if block["block"] == "alert"],
        "warnings": [block for block in asked["evidence"] if block["block"] == "check" and not block["passed"]],
        "before_edit": original and {name: original.get(name) for name in edited},
        "milestones": owner.progress(obligation) if owner else [],
    }
