"""What became of a redeemed call: by its agent's word, or, where none comes, by an operator's."""

from typing import Any, Literal

from django.db.models import QuerySet

from agentflow.engine.statuses import CONCLUDED, EffectStatus
from agentflow.outside.models import OutsideCall
from agentflow.workflow import limits
from approvals import happenings, obligations, owners
from approvals.errors import Outdated
from approvals.models import Kind, Obligation, Status
from audit import codec
from audit.clock import Now
from audit.models import SYSTEM
from audit.trails import Trail

Outcome = Literal["done", "failed", "unknown"]

_SITUATION = (
    "{agent} was given this approval to make the call itself, and nobody knows whether it did. "
    "Look for the call in the other system, by its arguments, its time or its key."
)


def report(seen: Obligation, outcome: Outcome, result: Any = None, message: str = "") -> Obligation:
    """The same report again changes nothing. One that comes late outweighs a doubt, and whoever settled it."""
    said = {"result": result, **({"message": message} if message or outcome != "done" else {})}
    limits.require_size(codec.dump(codec.pack(said, limits.WRAPPING)), "The result")
    with owners.locked(seen) as (trail, obligation):
        call = obligation.call
        if call.redeemed_at is None:
            raise Outdated("This request has not been redeemed, so there is no call to report on.")
        if outcome == "unknown":
            if call.status == EffectStatus.STARTED:
                _doubt(trail, call, message or "The agent does not know.", obligation.started_by)
        elif not call.is_reported:
            _take_word(trail, call, EffectStatus(outcome), said)
        elif call.status != outcome:
            raise Outdated(f"This call has been reported as {call.status} already.")
    return obligation


def close(seen: Obligation) -> Obligation:
    """The agent knows how it ended, so a reusable key is free."""
    with owners.locked(seen) as (_, obligation):
        call = obligation.call
        if obligation.is_pending or (obligation.status == Status.APPROVED and call.status not in CONCLUDED):
            raise Outdated("This request has not ended. Withdraw it, or report its outcome.")
        OutsideCall.objects.filter(pk=call.pk, is_key_reusable=True).update(key=None)
    return obligation


def unreported() -> QuerySet[Obligation]:
    return Obligation.objects.filter(call__status=EffectStatus.STARTED, call__report_by__lte=Now())


def doubt_if_unreported(seen: Obligation) -> None:
    with owners.locked(seen) as (trail, obligation):
        if obligation.call.status == EffectStatus.STARTED:
            _doubt(trail, obligation.call, "It redeemed the approval, and never reported.", SYSTEM)


def take_answer(trail: Trail[Obligation], doubt: Obligation) -> None:
    decision = doubt.current_decisions[-1]
    answer, call = decision.words["answer"], trail.subject.call
    if answer["happened"]:
        conclude(trail, call, EffectStatus.DONE, {"result": answer.get("result")}, decision.actor)
    else:
        message = f"{decision.actor} found that it did not happen."
        conclude(trail, call, EffectStatus.FAILED, {"message": message}, decision.actor)


def conclude(
    trail: Trail[Obligation], call: OutsideCall, status: EffectStatus, outcome: dict[str, Any], actor: str
) -> None:
    call.status, call.finished_at = status.value, trail.now
    call.keep(outcome)
    call.save()
    trail.append(f"call.{status}", actor=actor, about=call.obligation.action, ref=call.obligation_id, data=outcome)


def _take_word(trail: Trail[Obligation], call: OutsideCall, status: EffectStatus, said: dict[str, Any]) -> None:
    obligation, was = call.obligation, call.status
    call.is_reported = True
    if call.is_key_reusable:
        call.key = None
    conclude(trail, call, status, said, obligation.started_by)
    if call.doubt and call.doubt.is_pending:
        obligations.settle(trail, call.doubt, Status.WITHDRAWN, obligation.started_by)
    if status == EffectStatus.DONE and was == EffectStatus.FAILED:
        happenings.announce(trail, obligation, "call_landed")
    elif status == EffectStatus.FAILED:
        happenings.announce(trail, obligation, "call_failed")


def _doubt(trail: Trail[Obligation], call: OutsideCall, message: str, actor: str) -> None:
    approval = call.obligation
    assert call.redeemed_at is not None
    call.status = EffectStatus.IN_DOUBT.value
    call.keep({"message": message})
    trail.append("call.in_doubt", actor=actor, about=approval.action, ref=approval.id, data={"message": message})
    facts = {"Key": call.effect_key, "Redeemed": call.redeemed_at.replace(microsecond=0), "Last word": message}
    facts["Approved by"] = ", ".join(each.actor for each in approval.current_decisions)
    request = obligations.Request(
        kind=Kind.IN_DOUBT,
        title=f"Did {approval.action} happen in “{approval.title}”?",
        asked_by=approval.asked_by,
        started_by=approval.started_by,
        action=approval.action,
        action_version=1,
        arguments=approval.request["arguments"],
        evidence=[{"block": "facts", "title": "What is known", "values": facts}],
        wording={"situation": _SITUATION.format(agent=approval.asked_by)},
    )
    call.doubt = obligations.open_for(trail, request)
    call.save()
    happenings.announce(trail, approval, "call_failed")
