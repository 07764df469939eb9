"""Edit, then approve. Nothing is approved until its old and new values have been shown, as they were read."""

import hashlib
from contextlib import nullcontext
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import access, deciding, owners, refusals, stages
from approvals.errors import Malformed, NeedsFreshSignIn, NotAllowed, NotVisible, Outdated, Refused
from approvals.filling import forms
from approvals.inbox import place
from approvals.models import Choice, Obligation
from approvals.owners import Reading
from approvals.pages import changes, detour, evidence
from approvals.rules import rulings
from approvals.votes import Vote
from audit import codec
from audit.access import Account, account_of, signed_in_at


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account = account_of(request)
    found = access.find(account, obligation_id)
    attempt = refusals.Attempt(obligation_id, account, "page", Choice.APPROVE)
    # Any other POST only asks to be shown the changes.
    is_deciding = request.POST.get("decision") == Choice.APPROVE
    if found is None and is_deciding:
        refusals.record(attempt, NotVisible())
    if found is None or not found.request.get("editable"):
        raise Http404
    if why_not := _why_not(account, found):
        is_repeat = request.POST.get("reviewed") == _fingerprint(found.request["arguments"]) and any(
            each.account_id == account.pk for each in found.current_decisions
        )
        if request.method == "POST" and not is_repeat:
            messages.error(request, f"Your edit was not recorded. {why_not}")
            refusals.record(attempt, NotAllowed(why_not) if found.is_pending else Outdated(why_not))
        return redirect(found)
    resumed = detour.resume(request)
    form, review = forms.for_edit(request, found, resumed), None
    try:
        if form.is_valid():
            with refusals.recorded(attempt) if is_deciding else nullcontext():
                prepared = _prepare(request, found, form)
                review = _review(prepared)
                if is_deciding and request.POST.get("reviewed") == review["fingerprint"]:
                    return redirect(place.after_decision(request, deciding.cast(prepared)))
            review["is_changed_again"] = is_deciding
    except NotVisible:
        raise Http404 from None
    except NeedsFreshSignIn:
        return detour.leave(request, found)
    except Refused as refusal:
        form.refuse(refusal)
        review = None
    asked = found.request
    context = {
        "obligation": found,
        "asked": asked,
        "form": form,
        "review": review,
        "place_query": place.query(request),
        "fixed": {name: value for name, value in asked["arguments"].items() if name not in asked["editable"]},
        "alerts": evidence.for_page(found)["alerts"],
        **detour.for_page(request, [found], resumed),
    }
    return render(request, "approvals/edit.html", context, status=form.status)


def _why_not(account: Account, obligation: Obligation) -> str | None:
    if not obligation.is_pending:
        return f"This request is {obligation.status}."
    if any(each.account_id == account.pk for each in obligation.current_decisions):
        return "You have already approved this request."
    return access.why_not(account, obligation)


def _prepare(request: HttpRequest, obligation: Obligation, form: forms.FilledForm) -> deciding.Prepared:
    typed = form.cleaned_data
    vote = Vote(
        Choice.APPROVE,
        typed["digest"],
        typed["comment"],
        None,
        form.value,
        typed["conditions"],
        route="page",
        signed_in_at=signed_in_at(request),
    )
    prepared = deciding.prepare(obligation.id, account_of(request), vote)
    if not vote.digest == obligation.digest == prepared.obligation.digest:
        raise Outdated("Someone else has edited this request since you opened it. Review your changes against theirs.")
    if prepared.reading is None:
        raise Malformed("arguments", "Nothing is changed. Change a value, or go back to approve it as it is.")
    return prepared


def _review(prepared: deciding.Prepared) -> dict[str, Any]:
    obligation, reading = prepared.obligation, prepared.reading
    assert reading is not None
    needed = _stages_as_edited(obligation, reading)
    return {
        "changes": changes.between(obligation.request["arguments"], reading.value),
        "fingerprint": _fingerprint(reading.value),
        "stages": needed if needed != obligation.stages or sum(stage["quorum"] for stage in needed) > 1 else [],
    }


def _stages_as_edited(obligation: Obligation, reading: Reading) -> list[stages.Stage]:
    """The rules are tried and their running totals rolled back. Raises Malformed if one rejects the edited call."""
    terms = {**obligation.request, "arguments": reading.value, "required_stages": reading.required_stages}
    with owners.locked(obligation) as (trail, _):
        terms |= rulings.on_edit(obligation.id, terms, trail.now)
        transaction.set_rollback(True)
    return stages.tightened(terms["asked_stages"], terms["required_stages"])


def _fingerprint(arguments: Any) -> str:
    return hashlib.sha256(codec.encode(arguments)).hexdigest()
