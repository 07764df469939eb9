"""How a request came to be as it is: its stages, its edits, and what it was when it was last asked."""

from collections.abc import Sequence
from typing import Any

from approvals import stages
from approvals.models import Choice, Decision, Kind, Obligation
from approvals.pages import changes, evidence


def for_page(obligation: Obligation) -> dict[str, Any]:
    voided = [] if obligation.revision == 1 else list(obligation.decisions.filter(revision__lt=obligation.revision))
    return {
        "stages": _stages(obligation),
        "voided": sorted(voided, key=lambda decision: decision.id),
        "edits": _edits(obligation, voided),
        "comeback": _comeback(obligation),
        "approving": _approving(obligation),
    }


def _approving(obligation: Obligation) -> dict[str, Any]:
    """What the next approval leads to, which is the call only if it is the last and nobody has set conditions."""
    if obligation.kind != Kind.APPROVAL or not obligation.is_pending:
        return {}
    given = [each for each in obligation.current_decisions if each.choice == Choice.APPROVE]
    needs_more = stages.first_open(obligation.stages, [*(each.stage for each in given), obligation.stage]) is not None
    is_held = any(each.conditions for each in given)
    button = (obligation.request.get("wording") or {}).get("button")
    if (needs_more or is_held) and button == f"Approve and run {obligation.action}":
        button = None
    return {"needs_more": needs_more, "is_held": is_held, "button": button}


def _stages(obligation: Obligation) -> list[dict[str, Any]]:
    """None where a single approval settles it, which needs no explaining."""
    needed = obligation.stages
    if len(needed) == 1 and needed[0]["quorum"] == 1 and not needed[0].get("why"):
        return []
    approvals = [each for each in obligation.current_decisions if each.choice == Choice.APPROVE]
    listed = []
    for index, stage in enumerate(needed):
        given, is_current = [each for each in approvals if each.stage == index], index == obligation.stage
        reviewers = obligation.reviewers if is_current else obligation.groups_at(index)
        state = "done" if len(given) >= stage["quorum"] else "now" if is_current else "later"
        listed.append({**stage, "reviewers": reviewers, "approvals": given, "state": state})
    return listed


def _edits(obligation: Obligation, voided: Sequence[Decision]) -> list[dict[str, Any]]:
    if not (edit := obligation.request.get("edit")):
        return []
    # Whoever edits casts the first vote on the new revision.
    editors = {each.revision: each.actor for each in sorted(voided, key=lambda each: -each.id) if each.revision > 1}
    earlier = " and ".join(dict.fromkeys(editors[revision] for revision in sorted(editors)))
    steps = [(earlier, edit["original"], edit["from"]), (edit["by"], edit["from"], obligation.request["arguments"])]
    return [{"by": by, "changes": found} for by, old, new in steps if (found := changes.between(old, new))]


def _comeback(obligation: Obligation) -> dict[str, Any] | None:
    asked = obligation.request
    if not (previous := asked.get("previous")):
        return None
    as_asked = asked["edit"]["original"] if asked.get("edit") else asked["arguments"]
    found = changes.between(previous["title"], asked["title"], ("title",))
    added = evidence.only_in(asked["evidence"], previous["evidence"])
    return {
        **previous,
        "changes": found + changes.between(previous["arguments"] or {}, as_asked or {}),
        "added": added,
        "gone": [name for name in evidence.only_in(previous["evidence"], asked["evidence"]) if name not in added],
    }
