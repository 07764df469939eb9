"""The decision page. It shows only what is committed."""

from collections import defaultdict
from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals import access, deciding, owners
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from approvals.forms import DecisionForm
from approvals.inbox import place
from approvals.models import Obligation
from audit import attachments, downloads
from audit.access import Account, account_of

_REFUSALS = {NotAllowed: 403, Outdated: 409, Malformed: 422}


@require_http_methods(["GET", "HEAD", "POST"])
def obligation(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account = account_of(request)
    form, status = DecisionForm(), 200
    if request.method == "POST":
        form, status = DecisionForm(request.POST), 422
        try:
            if form.is_valid():
                decided = deciding.decide(obligation_id, account, **form.as_decision())
                return redirect(place.after_decision(request, decided))
        except NotVisible:
            raise Http404 from None
        except (NotAllowed, Outdated, Malformed) as refusal:
            is_about_result = isinstance(refusal, Malformed) and refusal.field == "answer.result"
            form.add_error("result" if is_about_result else None, str(refusal))
            status = _REFUSALS[type(refusal)]
    found = _find(account, obligation_id)
    context = _page(found, account) | place.in_inbox(request, found)
    return render(request, "approvals/obligation.html", {**context, "form": form}, status=status)


@require_safe
def file(request: HttpRequest, obligation_id: UUID, file_id: UUID) -> HttpResponse:
    found = _find(account_of(request), obligation_id)
    return downloads.download(found.keyring, found.request, file_id)


def _find(account: Account, obligation_id: UUID) -> Obligation:
    if (found := access.find(account, obligation_id)) is None:
        raise Http404
    return found


def _page(obligation: Obligation, account: Account) -> dict[str, Any]:
    asked, owner, decisions = obligation.request, owners.owner_of(obligation), obligation.current_decisions
    blocks = defaultdict(list)
    for block in asked["evidence"]:
        blocks[block["block"] if block["block"] in ("alert", "check", "reasoning", "file") else "data"].append(block)
    return {
        "obligation": obligation,
        "asked": asked,
        "alerts": blocks["alert"],
        "checks": sorted(blocks["check"], key=lambda check: check["passed"]),
        "reasoning": blocks["reasoning"],
        "data": blocks["data"],
        "files": {file["id"]: file for file in attachments.files_in(asked)}.values(),
        "decisions": decisions,
        "has_voted": any(each.account_id == account.pk for each in decisions),
        "why_not": access.why_not(account, obligation),
        "milestones": owner.progress(obligation) if owner else [],
        "owner_address": owner.address(obligation, account) if owner else None,
    }
