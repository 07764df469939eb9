"""A decision as it was sent: whether its form suits the request, and what its arguments or its answer come to."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from approvals import owners
from approvals.errors import Malformed
from approvals.models import Choice, Kind, Obligation
from approvals.owners import Reading
from audit import codec, editing
from audit.sensitive import masks

MAX_COMMENT = 10_000
MAX_CONDITIONS = 20
MAX_CONDITION = 1000

Route = Literal["page", "bulk", "token", "command", "slack", "link", "rule", "python"]
"""How a decision arrived. History keeps it, and it has no say in who may decide."""


@dataclass(frozen=True)
class Vote:
    choice: str
    digest: str
    comment: str = ""
    answer: Any = None
    arguments: Mapping[str, Any] | None = None
    conditions: Sequence[str] = ()
    route: Route = "python"
    signed_in_at: datetime | None = None
    """Only a page knows it, so no other route can approve a request that demands a fresh sign-in."""

    @property
    def intent(self) -> str:
        """Equal for the same decision sent again. It is kept only encrypted."""
        said = [self.choice, self.digest, self.answer, self.arguments, list(self.conditions)]
        try:
            return hashlib.sha256(codec.encode(said)).hexdigest()
        except codec.Unstorable as error:
            raise Malformed("arguments" if self.answer is None else "answer", str(error)) from None


def offered(obligation: Obligation) -> list[Choice]:
    if obligation.kind != Kind.APPROVAL:
        return [Choice.ANSWER]
    return [Choice.APPROVE, Choice.REJECT, *([Choice.RETURN] if obligation.request.get("returnable") else [])]


def read(obligation: Obligation, vote: Vote) -> Reading | None:
    """The answer, or the edited arguments, as they should be kept. It runs the owner's validators: hold no lock."""
    _check_form(obligation, vote)
    owner = owners.owner_of(obligation)
    if vote.choice == Choice.ANSWER:
        return owner.read_answer(obligation, vote.answer) if owner else Reading(vote.answer)
    if (edited := _edited(obligation, vote)) is None:
        return None
    reading = owner.read_arguments(obligation, edited) if owner else Reading(edited)
    # Judged after validation: "80" may come to the 80 that is stored, and a validator may change a neighbour.
    changed = editing.changed_names(obligation.request["arguments"], reading.value)
    _require_editable(obligation, changed)
    return reading if changed else None


def _check_form(obligation: Obligation, vote: Vote) -> None:
    choices = offered(obligation)
    if vote.choice not in choices:
        raise Malformed("decision", f"The decision must be {' or '.join(choices)}.")
    if len(vote.comment) > MAX_COMMENT:
        raise Malformed("comment", f"A comment can have up to {MAX_COMMENT:,} characters.")
    if vote.choice == Choice.RETURN and not vote.comment.strip():
        raise Malformed("comment", "Say what must change, or what is missing.")
    if vote.conditions:
        _check_conditions(obligation, vote)
    if vote.choice != Choice.ANSWER:
        if vote.answer is not None:
            raise Malformed("answer", "This request takes no answer.")
    elif not obligation.is_for_operators:
        if not isinstance(vote.answer, dict):
            raise Malformed("answer", "The answer must be an object with the question's fields.")
    elif not _is_operators_answer(vote.answer):
        raise Malformed(
            "answer", "Say whether it happened: `happened` is true, with an optional `result`, or false, with `retry`."
        )


def _check_conditions(obligation: Obligation, vote: Vote) -> None:
    if vote.choice != Choice.APPROVE or not obligation.request.get("conditional"):
        raise Malformed("conditions", "This request cannot be approved with conditions.")
    fits = all(isinstance(each, str) and each.strip() and len(each) <= MAX_CONDITION for each in vote.conditions)
    if isinstance(vote.conditions, str) or len(vote.conditions) > MAX_CONDITIONS or not fits:
        raise Malformed(
            "conditions", f"Give a list of up to {MAX_CONDITIONS}, each of up to {MAX_CONDITION:,} characters."
        )


def _is_operators_answer(answer: Any) -> bool:
    if not isinstance(answer, dict) or answer.keys() - {"happened", "result", "retry"}:
        return False
    happened, retry = answer.get("happened"), answer.get("retry", False)
    return type(happened) is type(retry) is bool and not (happened and retry)


def _edited(obligation: Obligation, vote: Vote) -> dict[str, Any] | None:
    stored = obligation.request["arguments"] or {}
    given = vote.arguments or {}
    try:
        given = obligation.mask.restore(stored, given) if masks.holds_a_mask(given) else given
    except masks.SentBack as error:
        raise Malformed(f"arguments.{error.name}", str(error)) from None
    edited = editing.with_changes(stored, given)
    if not (changed := editing.changed_names(stored, edited)):
        return None
    if vote.choice != Choice.APPROVE:
        raise Malformed("arguments", "Only an approval can edit the arguments.")
    if not obligation.request.get("editable") or not set(changed) <= stored.keys():
        _require_editable(obligation, changed)
    return edited


def _require_editable(obligation: Obligation, changed: Sequence[str]) -> None:
    editable = obligation.request.get("editable", ())
    if fixed := [name for name in changed if name not in editable]:
        if not editable:
            raise Malformed("arguments", "The arguments of this request cannot be edited.")
        raise Malformed(f"arguments.{fixed[0]}", f"Only {', '.join(editable)} can be edited.")
