"""What `approvals` is told of a free-standing request, and of the doubt that such a request may come to own."""

from collections.abc import Sequence
from typing import Any
from uuid import UUID

from agentflow.engine.reviews import receipts
from agentflow.engine.statuses import EffectStatus
from agentflow.outside import editing, redeeming, reporting
from agentflow.outside.models import OutsideCall, call_of
from approvals import access
from approvals.errors import Malformed
from approvals.models import Obligation, Status
from approvals.owners import Milestone, Reading
from audit import clock
from audit.access import Account
from audit.database import rows
from audit.trails import Trail


class OutsideOwner:
    def lock(self, owner_id: UUID) -> Trail[Obligation]:
        return Trail(rows.with_keyring(Obligation, owner_id, lock=True), clock.now())

    def read_answer(self, obligation: Obligation, answer: dict[str, Any]) -> Reading:
        if obligation.is_for_operators and answer.get("retry"):
            raise Malformed("answer", "Only its agent can make this call, and must ask again to do so.")
        return Reading(answer)

    def read_arguments(self, obligation: Obligation, edited: dict[str, Any]) -> Reading:
        return Reading(editing.read(obligation.request, edited) if call_of(obligation) else edited)

    def revised(self, trail: Trail[Obligation], obligation: Obligation, reading: Reading) -> None:
        """The request is the only copy of the call."""

    def settled(self, trail: Trail[Obligation], obligation: Obligation) -> None:
        if obligation.owner_id and obligation.status == Status.ANSWERED:
            reporting.take_answer(trail, obligation)

    def progress(self, obligation: Obligation) -> list[Milestone]:
        if obligation.owner_id:
            call = OutsideCall.objects.get(pk=obligation.owner_id)
            return [] if obligation.is_pending else [_now(call)]
        if (own := call_of(obligation)) is None:
            return []
        if obligation.is_pending:
            held = Milestone("The stop switch is on. If approved, the call waits until it is off.", "waiting")
            return [*([held] if redeeming.stop_covering(obligation.action) else []), *receipts.newer_rules(obligation)]
        if obligation.status != Status.APPROVED:
            return []
        redeemed = Milestone(f"{obligation.asked_by} took the approval, to make the call", "good", own.redeemed_at)
        return [*([redeemed] if own.redeemed_at else []), _now(own)]

    def mishaps(self, approved: Sequence[Obligation]) -> dict[UUID, str]:
        amiss = OutsideCall.objects.filter(obligation__in=approved, status__in=receipts.MISHAPS)
        return {asked: receipts.MISHAPS[status] for asked, status in amiss.values_list("obligation", "status")}

    def address(self, obligation: Obligation, account: Account) -> str | None:
        approval = access.find(account, obligation.owner_id) if obligation.owner_id else None
        return approval.get_absolute_url() if approval else None


def _now(call: OutsideCall) -> Milestone:
    agent, outcome = call.obligation.asked_by, call.outcome
    match call.status:
        case EffectStatus.DONE:
            text = f"Done, as {agent} reports" if call.is_reported else "Done"
            return Milestone(text, "good", call.finished_at, outcome["result"])
        case EffectStatus.FAILED if call.is_reported:
            return Milestone(f"Failed, as {agent} reports. {outcome['message']}".strip(), "bad", call.finished_at)
        case EffectStatus.FAILED | EffectStatus.DROPPED:
            return Milestone(f"Not done. {outcome['message']}", "bad", call.finished_at)
        case EffectStatus.IN_DOUBT:
            return Milestone("Nobody knows whether it happened. An operator has been asked to find out.", "bad")
        case EffectStatus.STARTED:
            return Milestone(f"Waiting for {agent} to report", "waiting")
    if call.valid_until and call.valid_until <= clock.now():
        return Milestone(f"Not done. The approval lapsed before {agent} took it.", "bad", call.valid_until)
    return Milestone(f"Waiting for {agent} to make the call", "waiting")
