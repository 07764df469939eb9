"""Making an outsider's link, and the pages behind it.

The token follows the `#`, which a browser sends to no server and in no referrer. The first page posts it, and from then
on it is a cookie for that one question's address. So it is in no request line that anything could log.
"""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_not_required
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals import deciding, links, refusals
from approvals.errors import NotVisible, Outdated, Refused
from approvals.filling import forms
from approvals.links import Link
from approvals.models import Obligation, Status
from approvals.pages import evidence
from audit.access import account_of
from audit.pages import downloads


@require_POST
def share(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    days = request.POST.get("days", "")
    valid_for = timedelta(days=int(days) if days.isdecimal() and len(days) < 4 else 0)
    try:
        link, until = links.issue(obligation_id, account_of(request), valid_for)
    except NotVisible:
        raise Http404 from None
    except Refused as refusal:
        messages.error(request, f"No link was made. {refusal}")
        return redirect("obligation", obligation_id)
    address = f"{settings.AGENTFLOW_URL.rstrip('/')}{reverse('open-link')}#{link.token}"
    return render(request, "approvals/link.html", {"address": address, "until": until, "obligation_id": obligation_id})


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def open_link(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "approvals/open_link.html")
    link = Link(request.POST.get("link", "").rpartition("#")[2].strip())
    if (found := links.ever_opened_by(link)) is None:
        return _closed(request, None)
    address = reverse("outsider", args=[found.id])
    response = redirect(address)
    secure = settings.SESSION_COOKIE_SECURE
    response.set_cookie(links.COOKIE, link.token, path=address, secure=secure, httponly=True, samesite="Lax")
    return response


@login_not_required
@require_http_methods(["GET", "HEAD", "POST"])
def answer(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    link = Link(request.COOKIES.get(links.COOKIE, ""))
    if (found := _open_to(request, obligation_id)) is None:
        closed = links.ever_opened_by(link)
        # Not without a link that once worked, or any stranger could write to the history.
        if closed and request.method == "POST":
            attempt = refusals.Attempt(closed.id, links.OUTSIDER, "link", "answer")
            refusals.record(attempt, Outdated("The link had stopped working."))
        return _closed(request, closed)
    form = forms.for_answer(request, found)
    try:
        if form.is_valid():
            deciding.decide(found.id, link, **form.as_decision(), route="link")
            return redirect("outsider", found.id)
    except Refused as refusal:
        # The reason could name a reviewer, so a question that has closed meanwhile is told of in our own words.
        if isinstance(refusal, NotVisible) or _open_to(request, obligation_id) is None:
            return _closed(request, links.ever_opened_by(link))
        form.refuse(refusal)
    form.uploads.keep()
    context = {
        "obligation": found,
        "asked": found.request,
        "form": form,
        "file_route": "outsider-file",
        "image_route": "outsider-image",
        **evidence.for_page(found),
    }
    return render(request, "approvals/outsider.html", context, status=form.status)


@login_not_required
@require_safe
def file(request: HttpRequest, obligation_id: UUID, file_id: UUID) -> HttpResponse:
    if (found := _open_to(request, obligation_id)) is None:
        raise Http404
    return downloads.download(found.keyring, found.request["evidence"], file_id)


@login_not_required
@require_safe
def image(request: HttpRequest, obligation_id: UUID, file_id: UUID) -> HttpResponse:
    if (found := _open_to(request, obligation_id)) is None:
        raise Http404
    return evidence.image(found, file_id)


def _open_to(request: HttpRequest, obligation_id: UUID) -> Obligation | None:
    found = links.find(Link(request.COOKIES.get(links.COOKIE, "")))
    return found if found and found.id == obligation_id and found.is_pending else None


def _closed(request: HttpRequest, obligation: Obligation | None) -> HttpResponse:
    if obligation is None:
        why, status = "unknown", 404
    elif obligation.status == Status.ANSWERED and obligation.current_decisions[-1].actor == links.OUTSIDER:
        why, status = "used", 200
    elif obligation.status in (Status.PENDING, Status.EXPIRED):
        why, status = "expired", 410
    else:
        why, status = "settled", 410
    context = {"why": why, "was_answering": "digest" in request.POST}
    return render(request, "approvals/link_closed.html", context, status=status)
