"""The export of outside calls: each whose approval an agent has redeemed, with who authorised it."""

from collections.abc import Iterator
from typing import Any

from django.db.models import F, Q, QuerySet

from agentflow.outside.models import OutsideCall
from agentflow.outside.redeeming import RECALLED, REDEEMED
from approvals import deciding
from approvals.models import Decision
from audit import codec, exporting
from audit.encryption.cipher import Unreadable
from audit.models import Event
from audit.searching import Search
from audit.tables import Row

# Named as in the export of effects, so that the two can be read together.
_COLUMNS = (
    *("started_at", "finished_at", "action", "status", "arguments", "result", "error"),
    *("authority", "authorised_by", "authorised_at", "started_by", "requested_by", "title"),
    *("key", "obligation", "digest", "missing"),
)


def _find(search: Search) -> QuerySet[Event]:
    calls, outcome = OutsideCall.objects.all(), search.cleaned_data["outcome"]
    if person := search.cleaned_data["actor"]:
        # An edit voids the votes before it.
        theirs = Decision.objects.filter(Q(actor=person) | Q(on_behalf_of=person), revision=F("obligation__revision"))
        calls = calls.filter(obligation__in=theirs.values("obligation"))
    if is_of_a_call := outcome.startswith("call."):
        calls = calls.filter(status=outcome.removeprefix("call."))
    found = search.apply(without=["actor", "outcome"] if is_of_a_call else ["actor"])
    return found.filter(kind__in=[REDEEMED, RECALLED], ref__in=calls.values("pk")).defer("payload")


def _describe(redemptions: list[Event]) -> Iterator[Row]:
    calls = OutsideCall.objects.select_related("obligation__keyring").in_bulk([each.ref for each in redemptions])
    return (_row(calls[each.ref]) for each in redemptions)


def _row(call: OutsideCall) -> Row:
    approval = call.obligation
    content, missing = exporting.opened(approval, lambda _: _content(call))
    votes = [] if missing == "damaged" else approval.current_decisions
    return {
        **{name: getattr(approval, name) for name in ("action", "started_by", "title")},
        **(content or dict.fromkeys(("arguments", "result", "error", "requested_by"))),
        "started_at": call.redeemed_at,
        "finished_at": call.finished_at,
        "status": call.status,
        "authority": ("rule" if votes[-1].rule else "people") if votes else "",
        "authorised_by": "; ".join(each.rule or " for ".join(each.people) for each in votes),
        "authorised_at": votes[-1].at if votes else None,
        "digest": votes[-1].digest if votes else None,
        "key": call.effect_key,
        "obligation": approval.id,
        "missing": missing,
    }


def _content(call: OutsideCall) -> dict[str, Any]:
    approval, request = call.obligation, call.obligation.request
    # The votes' columns are in the clear, and so could have been changed.
    if not deciding.is_approval_of(approval, approval.action, 1, codec.encode(request["arguments"])):
        raise Unreadable("The call is not the one that its votes approved.")
    return {
        "arguments": request["arguments"],
        "requested_by": request["requested_by"],
        "result": call.outcome.get("result"),
        "error": call.outcome.get("message"),
    }


CALLS = exporting.Table("Outside agents' calls, with who authorised each", _COLUMNS, _find, _describe)
