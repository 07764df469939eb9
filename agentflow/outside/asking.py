"""Opening a free-standing obligation for an outside agent, or finding the one that it has opened already."""

import dataclasses
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from django.db import transaction

from agentflow.accounts.models import Account
from agentflow.engine import starting
from agentflow.engine.obstacles import recalling, testimony
from agentflow.engine.reviews import requesting
from agentflow.engine.statuses import EffectStatus
from agentflow.outside import blocks, editing
from agentflow.outside.models import OutsideCall
from agentflow.outside.terms import Terms
from agentflow.workflow import limits
from agentflow.workflow.errors import InvalidInput
from agentflow.workflow.files import noticing_files, unstored
from approvals import obligations, owners
from approvals.errors import NotAllowed, Outdated
from approvals.models import Obligation, Status
from audit import attachments, clock, codec
from audit.database import rows
from audit.encryption import keys

_TURNED_DOWN = (Status.REJECTED, Status.RETURNED)


@dataclass(frozen=True)
class Prepared:
    request: obligations.Request
    files: dict[UUID, bytes]
    asked: bytes
    key: bytes | None
    is_key_reusable: bool


def require_agent(account: Account) -> None:
    if not account.has_perm("approvals.act_as_agent"):
        raise NotAllowed("Asking for approval takes the agent role: `agentflow user add NAME --role agent`.")


def prepare(account: Account, terms: Terms) -> Prepared:
    require_agent(account)
    starting.check_names(terms.key, terms.requested_by, terms.labels)
    encoded = limits.require_size(codec.dump(codec.pack(terms.arguments, limits.WRAPPING)), "The call")
    arguments, editable = codec.decode(encoded), _editable(terms)
    with noticing_files() as files:
        evidence = requesting.as_blocks(blocks.read(terms.evidence))
    limits.require_size(codec.dump(evidence), "The evidence")
    name, requested_by = account.username, (terms.requested_by or "").strip()
    request = obligations.Request(
        title=terms.title,
        asked_by=name,
        started_by=name,
        requested_by=requested_by or None,
        action=terms.action,
        action_version=1,
        arguments=arguments,
        labels=terms.labels,
        reviewers=terms.reviewers,
        quorum=terms.quorum,
        barred=list(dict.fromkeys(filter(None, [name, requested_by, *account.behind]))),
        timeout=timedelta(seconds=terms.timeout_seconds),
        valid_for=timedelta(seconds=terms.valid_for_seconds),
        editable=editable,
        schema=editing.schema_for(terms.json_schema, arguments, editable),
        returnable="return" in terms.decisions,
        by_rule=terms.by_rule,
        is_from_outside=True,
        previous=_previous(account, terms),
        evidence=[*_warnings(terms.action, encoded), *(_as_said_by(name, each) for each in codec.unpack(evidence))],
        wording=_wording(name, terms),
    )
    asked = keys.fingerprint(codec.encode(["outside call", account.pk, terms.action, _in_order(arguments)]))
    key = keys.fingerprint(codec.encode(["outside key", account.pk, terms.key])) if terms.key else None
    return Prepared(request, unstored(files), asked, key, terms.reusable_key)


@transaction.atomic
def ask(prepared: Prepared) -> tuple[Obligation, bool]:
    """The obligation, and whether it is new."""
    if prepared.key and (earlier := _with_the_key(prepared.key, prepared.asked)):
        return earlier, False
    request = prepared.request
    if request.by_rule:
        alike = OutsideCall.objects.filter(asked=prepared.asked, obligation__status__in=_TURNED_DOWN)
        request = dataclasses.replace(request, follows_a_no=bool(request.previous) or alike.exists())
    obligation = obligations.open_alone(request)
    attachments.store(obligation.keyring, prepared.files)
    OutsideCall.objects.create(
        obligation=obligation, key=prepared.key, is_key_reusable=prepared.is_key_reusable, asked=prepared.asked
    )
    return obligation, True


def _with_the_key(key: bytes, asked: bytes) -> Obligation | None:
    rows.wait_for_twins(key)
    if (seen := Obligation.objects.filter(call__key=key).first()) is None:
        return None
    with owners.locked(seen) as (trail, obligation):
        obligations.expire_if_late(trail, obligation)
        call = obligation.call
        if call.key is None or (call.is_key_reusable and _has_come_to_nothing(call, clock.now())):
            OutsideCall.objects.filter(pk=call.pk).update(key=None)
            return None
    if bytes(call.asked) != asked:
        raise Outdated("This key was used for another action, or with other arguments. Choose another key.")
    return obligation


def _has_come_to_nothing(call: OutsideCall, now: datetime) -> bool:
    """Nobody said no, and nothing can have happened, so there is nothing that the agent must hear first."""
    if call.obligation.keyring.is_erased or call.obligation.status in (Status.EXPIRED, Status.WITHDRAWN):
        return True
    has_lapsed = call.status == EffectStatus.INTENDED and call.valid_until is not None and call.valid_until <= now
    return has_lapsed or call.status == EffectStatus.DROPPED


def _editable(terms: Terms) -> list[str]:
    if not {"approve", "reject"} <= set(terms.decisions):
        raise InvalidInput({"decisions": "A reviewer can always approve and reject, so name both"})
    if unknown := [name for name in terms.editable if name not in terms.arguments]:
        raise InvalidInput({"editable": f"{unknown[0][:100]!r} is not one of the arguments"})
    return list(dict.fromkeys(terms.editable or (terms.arguments if "edit" in terms.decisions else ())))


def _previous(account: Account, terms: Terms) -> Obligation | None:
    if terms.previous is None:
        return None
    its_own = Obligation.objects.filter(id=terms.previous, started_by=account.username, owner_id=None)
    if (found := its_own.filter(status__in=_TURNED_DOWN).first()) is None or found.keyring.is_erased:
        raise InvalidInput({"previous": "Must be a request of this agent that was sent back or rejected"})
    # The page shows what was said last time, which is only for the groups that were asked then.
    if not set(terms.reviewers) <= set(found.audience):
        raise InvalidInput({"previous": "That request went to other reviewers"})
    return found


def _warnings(action: str, arguments: bytes) -> list[dict[str, Any]]:
    forgotten = recalling.happened().filter(call=testimony.fingerprint_of_call(action, arguments)).first()
    if forgotten is None:
        return []
    when = f"{forgotten.started_at:%Y-%m-%d %H:%M} UTC"
    return [obligations.alert(f"The same call was made at {when}, before the database was restored.")]


def _as_said_by(agent: str, block: dict[str, Any]) -> dict[str, Any]:
    """An agent's check must not pass for one of the system's."""
    return {**block, "by": agent} if block["block"] == "check" else block


def _wording(agent: str, terms: Terms) -> dict[str, str]:
    usual = {
        "approved": f"{agent} may make this call, once.",
        "rejected": f"nothing runs, and {agent} is told why.",
        "returned": f"nothing runs, and {agent} may ask again.",
    }
    return usual | (terms.wording.model_dump(exclude_none=True) if terms.wording else {})


def _in_order(value: Any) -> Any:
    """The order of an object's members does not make it another call."""
    if isinstance(value, dict):
        return {name: _in_order(value[name]) for name in sorted(value)}
    return [_in_order(item) for item in value] if isinstance(value, list) else value
