"""The decision page. It shows only what is committed."""

from typing import Any
from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from approvals import access, deciding, links, owners, refusals
from approvals.errors import NeedsFreshSignIn, NotVisible, Refused
from approvals.filling.forms import FilledForm, for_answer
from approvals.inbox import place
from approvals.models import Kind, Obligation
from approvals.pages import detour, evidence, progress
from approvals.pages.forms import DecisionForm
from audit import attachments
from audit.access import Account, account_of, signed_in_at
from audit.pages import downloads


@require_http_methods(["GET", "HEAD", "POST"])
def obligation(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account, is_sent = account_of(request), request.method == "POST"
    if (found := access.find(account, obligation_id)) is None:
        if is_sent:
            attempt = refusals.Attempt(obligation_id, account, "page", request.POST.get("decision"))
            refusals.record(attempt, NotVisible())
        raise Http404
    resumed = detour.resume(request)
    form = (
        for_answer(request, found)
        if found.kind == Kind.QUESTION
        else DecisionForm(request.POST if is_sent else None, initial=resumed and resumed.dict())
    )
    if is_sent:
        try:
            if form.is_valid():
                decided = deciding.decide(
                    obligation_id, account, **form.as_decision(), route="page", signed_in_at=signed_in_at(request)
                )
                return redirect(place.after_decision(request, decided))
        except NotVisible:
            raise Http404 from None
        except NeedsFreshSignIn:
            return detour.leave(request, found)
        except Refused as refusal:
            form.refuse(refusal)
            found = _find(account, obligation_id)
    if isinstance(form, FilledForm) and found.is_pending:
        form.uploads.keep()
    context = _page(found, account) | place.in_inbox(request, found) | detour.for_page(request, [found], resumed)
    context["is_changed_meanwhile"] = resumed is not None and resumed.get("digest") != found.digest
    # A live update says which revision its page shows.
    context["is_outdated"] = request.GET.get("seen", found.digest) != found.digest
    return render(request, "approvals/obligation.html", {**context, "form": form}, status=form.status)


@require_safe
def file(request: HttpRequest, obligation_id: UUID, file_id: UUID) -> HttpResponse:
    found = _find(account_of(request), obligation_id)
    return downloads.download(found.keyring, [found.request, _answer(found)], file_id)


@require_safe
def image(request: HttpRequest, obligation_id: UUID, file_id: UUID) -> HttpResponse:
    return evidence.image(_find(account_of(request), obligation_id), file_id)


def _answer(obligation: Obligation) -> Any:
    decisions = obligation.current_decisions if obligation.kind == Kind.QUESTION else []
    return decisions[-1].words["answer"] if decisions else None


def _find(account: Account, obligation_id: UUID) -> Obligation:
    if (found := access.find(account, obligation_id)) is None:
        raise Http404
    return found


def _page(obligation: Obligation, account: Account) -> dict[str, Any]:
    asked, owner, decisions = obligation.request, owners.owner_of(obligation), obligation.current_decisions
    owners.note_mishaps([obligation])
    milestones = owner.progress(obligation) if owner else []
    return {
        "obligation": obligation,
        "asked": asked,
        **evidence.for_page(obligation),
        **progress.for_page(obligation),
        "file_route": "obligation-file",
        "image_route": "obligation-image",
        "answer": _answer(obligation),
        "answer_files": list(attachments.files_in(_answer(obligation))),
        "outsider": links.OUTSIDER,
        "decisions": decisions,
        "has_voted": any(account.username in each.people for each in decisions),
        "why_not": access.why_not(account, obligation),
        "milestones": milestones,
        "is_stopped": any(each.stops_the_call for each in milestones),
        "owner_address": owner.address(obligation, account) if owner else None,
    }
