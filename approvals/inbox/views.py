"""The inbox's pages, and what a reviewer does to a request short of deciding it."""

from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from approvals import access, owners
from approvals.errors import Refused
from approvals.inbox import bulk, claims, comments, forms, place, snoozes
from approvals.inbox.filters import InboxFilters
from approvals.models import Choice, Kind, Obligation, SavedFilter
from approvals.pages import detour
from audit.access import Account, account_of, signed_in_at
from audit.pages import paging

PAGE_SIZE = bulk.LIMIT
MAX_SAVED_FILTERS = 20


@require_safe
def inbox(request: HttpRequest) -> HttpResponse:
    account = _with_inbox(request)
    filters = InboxFilters(request.GET, account)
    page = paging.numbered(filters.apply().defer("request_box"), PAGE_SIZE, request.GET.get("page"))
    is_queue = access.can_owe(account) and not filters.data.get("status")
    offers_bulk = is_queue and account.has_perm("approvals.review") and len(page) > 1
    saved = list(SavedFilter.objects.filter(account_id=account.pk).order_by("name"))
    owners.note_mishaps(page)
    rows = [
        {
            "obligation": each,
            "stands_in_for": filters.queue.stands_in_for(each),
            "can_be_chosen": offers_bulk and each.kind == Kind.APPROVAL and each.allows_bulk and not each.has_alert,
        }
        for each in page
    ]
    context = {
        "filters": filters,
        "page": page,
        "rows": rows,
        "row_query": filters.query(**place.WORKING_THROUGH) if is_queue else "",
        "offers_bulk": any(row["can_be_chosen"] for row in rows),
        "limit": bulk.LIMIT,
        "saved": saved,
        "shown_filter": next((each for each in saved if each.query == filters.query()), None),
        "snoozed": filters.queue.snoozed().count() if is_queue else 0,
        "changes": [] if is_queue else filters.queue.changes(),
        "last": place.last_decision(request),
        "can_owe": access.can_owe(account),
        "groups": access.groups_of(account),
    }
    return render(request, "approvals/inbox.html", context)


@require_POST
def save_filter(request: HttpRequest) -> HttpResponse:
    account = _with_inbox(request)
    query, form = InboxFilters(request.GET, account).query(), forms.FilterName(request.POST)
    own = SavedFilter.objects.filter(account_id=account.pk)
    if "forget" in request.POST:
        own.filter(query=query).delete()
    elif not form.is_valid():
        messages.error(request, "The filter was not saved: give it a name of up to 40 characters.")
    elif not query:
        messages.error(request, "Set a filter first, and then save it.")
    elif own.exclude(name=form.cleaned_data["name"]).count() >= MAX_SAVED_FILTERS:
        messages.error(request, f"You can save up to {MAX_SAVED_FILTERS} filters. Forget one first.")
    else:
        own.update_or_create(account_id=account.pk, name=form.cleaned_data["name"], defaults={"query": query})
    return redirect(reverse("inbox") + query)


@require_http_methods(["GET", "HEAD", "POST"])
def decide_together(request: HttpRequest) -> HttpResponse:
    account, chosen = account_of(request), forms.Chosen(request.GET)
    resumed = detour.resume(request)
    form = forms.BulkDecision(request.POST if request.method == "POST" else None, initial=resumed and resumed.dict())
    if not account.has_perm("approvals.review"):
        if form.is_valid():
            bulk.refuse_each(account, form.cleaned_data["item"], form.cleaned_data["decision"])
        raise PermissionDenied
    context = {"inbox_address": reverse("inbox") + InboxFilters(request.GET, account).query()}
    if form.is_valid():
        typed = form.cleaned_data
        # Before any is decided, so that the choice comes back whole.
        if typed["decision"] == Choice.APPROVE and (
            lacking := detour.first_lacking(request, bulk.found(account, list(typed["item"])))
        ):
            return detour.leave(request, lacking)
        outcomes = bulk.decide_each(account, typed["item"], typed["decision"], typed["comment"], signed_in_at(request))
        recorded = sum(not each.refusal for each in outcomes)
        return render(request, "approvals/inbox/decided.html", {**context, "outcomes": outcomes, "recorded": recorded})
    if not chosen.is_valid() and not form.is_bound:
        messages.error(request, str(chosen.errors["chosen"][0]))
        return redirect(context["inbox_address"])
    ticked = form.cleaned_data.get("item", {}) if form.is_bound else {}
    if resumed:
        ticked = forms.Items().to_python(resumed.getlist("item"))
    items = bulk.shown(account, list(chosen.cleaned_data["chosen"] if chosen.is_valid() else ticked))
    for item in items:
        each = item["obligation"]
        # A tick is never carried over to another revision, and never made for the reviewer where there is doubt.
        is_routine = not each.warnings and not item["asked"].get("previous")
        item["is_ticked"] = ticked.get(each.id) == each.digest if form.is_bound or resumed else is_routine
    page = {**context, "items": items, "form": form, "any_open": any(not item["why_not"] for item in items)}
    page |= detour.for_page(request, [item["obligation"] for item in items if not item["why_not"]], resumed)
    return render(request, "approvals/inbox/bulk.html", page, status=422 if form.is_bound else 200)


@require_POST
def claim(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account, obligation = _for_reviewers(request, obligation_id)
    act = claims.release if "release" in request.POST else claims.claim
    try:
        act(obligation, account, request.POST.get("holder", ""))
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect(obligation.get_absolute_url() + place.query(request))


@require_POST
def snooze(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account, obligation = _for_reviewers(request, obligation_id)
    if "wake" in request.POST:
        snoozes.wake(obligation, account)
    elif (length := snoozes.LENGTHS.get(request.POST.get("length", ""))) is None:
        raise BadRequest(f"A snooze lasts {' or '.join(snoozes.LENGTHS)}.")
    else:
        try:
            until = timezone.localtime(snoozes.snooze(obligation, account, request.POST.get("digest", ""), length))
        except Refused as refusal:
            messages.error(request, str(refusal))
        else:
            messages.success(request, f"Snoozed until {until:%a %d %b, %H:%M %Z}, or until it changes.")
            return redirect(place.onward(request, obligation))
    return redirect(obligation.get_absolute_url() + place.query(request))


@require_POST
def comment(request: HttpRequest, obligation_id: UUID) -> HttpResponse:
    account, obligation = _for_reviewers(request, obligation_id)
    form, status, query = forms.NewComment(request.POST), 422, place.query(request)
    try:
        if form.is_valid():
            comments.add(obligation, account, form.cleaned_data["text"])
            return redirect(f"{obligation.get_absolute_url()}{query}#discussion")
    except Refused as refusal:
        form.add_error(None, str(refusal))
        status = 403
    context = {"obligation": obligation, "form": form, "place_query": query}
    return render(request, "approvals/inbox/comment_refused.html", context, status=status)


def _with_inbox(request: HttpRequest) -> Account:
    if not access.has_inbox(account := account_of(request)):
        raise PermissionDenied
    return account


def _for_reviewers(request: HttpRequest, obligation_id: UUID) -> tuple[Account, Obligation]:
    if (obligation := access.find(account := account_of(request), obligation_id)) is None:
        raise Http404
    if not access.can_owe(account) and not access.owed_by(account).filter(id=obligation_id).exists():
        raise PermissionDenied
    return account, obligation
