"""Spending an approval: once, by the agent that asked, and past all that can hold a call."""

from datetime import timedelta
from uuid import UUID

from django.db import connection

from agentflow.accounts.models import Account
from agentflow.engine.models import ForgottenCall, Stop
from agentflow.engine.obstacles import recalling, restores, stops, testimony
from agentflow.engine.statuses import EffectStatus
from agentflow.outside import reporting
from agentflow.outside.models import ORDINAL, OutsideCall, call_of
from approvals import access, deciding, obligations, owners
from approvals.errors import NotAllowed, NotVisible, Outdated, Refused
from approvals.models import Obligation, Status
from approvals.rules import rulings, totals, versions
from approvals.rules.judging import Case
from audit import codec
from audit.models import SYSTEM, Event
from audit.trails import Trail

REDEEMED, RECALLED = "call.redeemed", "call.recalled"
REPORT_WITHIN = timedelta(minutes=10)


class Held(Refused):
    """Not now, and perhaps later."""


class Unwitnessed(Exception):
    def __init__(self, error: OSError) -> None:
        super().__init__(
            f"The witness cannot be used ({error.strerror}), so the call must not be made yet. "
            "Try again with the same Idempotency-Key."
        )


def find_own(account: Account, obligation_id: UUID | None) -> Obligation:
    if obligation_id is None or (found := access.find(account, obligation_id)) is None:
        raise NotVisible
    if found.started_by != account.username or not account.has_perm("approvals.act_as_agent"):
        raise NotAllowed("Only the agent that asked can do this.")
    if call_of(found) is None:
        raise Outdated("This is not a free-standing request. agentflow makes a run's calls itself.")
    return found


def look_for_a_restore() -> None:
    """Before `redeem`, and outside any transaction."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT engine_incarnation()")
        [incarnation] = cursor.fetchone()
    try:
        if incarnation != restores.compared.incarnation:
            restores.look()
    except OSError as error:
        raise Unwitnessed(error) from None


def redeem(seen: Obligation, report_within: timedelta = REPORT_WITHIN) -> OutsideCall:
    """The agent may hear of it only after the commit and `tell_the_witness`."""
    with owners.locked(seen) as (trail, obligation):
        obligations.expire_if_late(trail, obligation)
        call = obligation.call
        if (refusal := _why_not(trail, call)) is None:
            _start(trail, call, report_within)
            return call
    # Outside the transaction, so that what the refusal has noticed is kept.
    raise Outdated(refusal)


def tell_the_witness(obligation_id: UUID) -> None:
    """Also when an answer is replayed, since the first try may have ended before this."""
    call = OutsideCall.objects.select_related("obligation__keyring").get(pk=obligation_id)
    event = Event.objects.defer("payload").get(trail=obligation_id, kind=REDEEMED)
    line = {
        "run": str(obligation_id),
        "seq": event.seq,
        "effect": str(obligation_id),
        "ordinal": ORDINAL,
        "workflow": call.obligation.asked_by,
        "action": call.obligation.action,
        "version": 1,
        "call": testimony.fingerprint_of_call(call.obligation.action, _arguments(call)),
        "place": _place(call),
        "once": None,
    }
    try:
        testimony.note(bytes(event.hash), event.at, line)
    except OSError as error:
        raise Unwitnessed(error) from None


def withdraw(seen: Obligation, actor: str) -> Obligation:
    """Take back a request, or an approval that has not been redeemed."""
    with owners.locked(seen) as (trail, obligation):
        obligations.expire_if_late(trail, obligation)
        call = obligation.call
        if obligation.is_pending:
            obligations.settle(trail, obligation, Status.WITHDRAWN, actor)
        elif obligation.status == Status.APPROVED and call.status == EffectStatus.INTENDED:
            _drop(trail, call, f"{actor} gave the approval up.", actor)
    if call.redeemed_at:
        raise Outdated("This approval has been redeemed, so it cannot be withdrawn. Report the outcome instead.")
    if obligation.status not in (Status.WITHDRAWN, Status.APPROVED):
        raise Outdated(f"This request is {obligation.status} already.")
    return obligation


def stop_covering(action: str) -> Stop | None:
    """An outside call belongs to no workflow, so only a stop of everything or of its action covers it."""
    return stops.in_force().filter(workflow="", action__in=["", action]).first()


def _why_not(trail: Trail[Obligation], call: OutsideCall) -> str | None:
    obligation = call.obligation
    request, action = obligation.request, obligation.action
    if obligation.status != Status.APPROVED:
        return f"This request is {obligation.status}, not approved."
    if call.redeemed_at:
        return "This approval has been redeemed already. Its call may have been made, and must not be made again."
    if call.status == EffectStatus.DROPPED:
        return str(call.outcome["message"])
    if not deciding.is_approval_of(obligation, action, 1, _arguments(call)):
        return "The stored call is not the one that was approved."
    if forgotten := _forgotten(call):
        _count_as_made(trail, call, forgotten)
        return "This call was made before the database was restored, and must not be made again."
    version = versions.current()
    if call.valid_until and trail.now >= call.valid_until:
        return _drop(trail, call, "The approval lapsed before it was redeemed.")
    if rule := rulings.rejection(Case.of(request), version.document):
        return _drop(trail, call, f"The rule “{rule.name}” (version {version.number}) refuses this call. {rule.reason}")
    if stop_covering(action):
        raise Held("The stop switch is on. Redeem the approval once it is off.")
    return None


def _start(trail: Trail[Obligation], call: OutsideCall, report_within: timedelta) -> None:
    call.status, call.redeemed_at, call.report_by = EffectStatus.STARTED.value, trail.now, trail.now + report_within
    call.save()
    obligation = call.obligation
    data = {"key": call.effect_key, "digest": obligation.digest, "arguments": obligation.request["arguments"]}
    trail.append(REDEEMED, actor=obligation.started_by, about=obligation.action, ref=obligation.id, data=data)


def _drop(trail: Trail[Obligation], call: OutsideCall, why: str, actor: str = SYSTEM) -> str:
    totals.give_back(call.obligation_id)
    reporting.conclude(trail, call, EffectStatus.DROPPED, {"message": why.strip()}, actor)
    return why.strip()


def _forgotten(call: OutsideCall) -> ForgottenCall | None:
    return recalling.happened().filter(place=_place(call)).first()


def _count_as_made(trail: Trail[Obligation], call: OutsideCall, forgotten: ForgottenCall) -> None:
    call.redeemed_at = trail.now
    data = {"key": forgotten.key, "made_at": forgotten.started_at, "found_by": forgotten.settled_by}
    trail.append(RECALLED, about=call.obligation.action, ref=call.obligation_id, data=data)
    reporting.conclude(trail, call, EffectStatus.DONE, {"result": None}, SYSTEM)


def _place(call: OutsideCall) -> str:
    """The same for a request that is asked anew under the same lasting key."""
    is_lasting = call.key is not None and not call.is_key_reusable
    stands_for = f"outside key {bytes(call.key or b'').hex()}" if is_lasting else f"request {call.obligation_id}"
    return testimony.fingerprint_of_place(call.obligation.action, stands_for)


def _arguments(call: OutsideCall) -> bytes:
    return codec.encode(call.obligation.request["arguments"])
