"""The pages on which admins browse, search and delete the entries of long-term memory."""

import time
from collections.abc import Iterable
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_POST, require_safe

from agentflow.memory import by_text, objections, recalling, writing
from agentflow.memory.models import Entry, Namespace
from audit import clock
from audit.access import account_of
from audit.encryption.cipher import Unreadable
from audit.models import Event
from audit.pages import paging

_MANAGE = "memory.manage_memory"
_SECONDS_OF_DELETING = 10


class NamespaceFilters(paging.Filters):
    q = forms.CharField(label="Namespace or label", max_length=300)
    before = forms.CharField(widget=forms.HiddenInput, strip=False)


class EntryFilters(paging.Filters):
    q = forms.CharField(label="Words", max_length=1000)
    before = forms.IntegerField(widget=forms.HiddenInput)


class Emptying(forms.Form):
    upto = forms.IntegerField(help_text="The last event that the admin saw. What was written since then stays.")


@require_safe
def namespaces(request: HttpRequest) -> HttpResponse:
    account_of(request, _MANAGE)
    filters, rows = NamespaceFilters(request.GET), Namespace.objects.none()
    if filters.is_valid():
        chosen = filters.cleaned_data
        rows = Namespace.objects.filter(title__icontains=chosen["q"], title__gt=chosen["before"]).order_by("title")
    return render(request, "memory/namespaces.html", {"filters": filters, "page": paging.newest(rows, cursor="title")})


@require_safe
def namespace(request: HttpRequest, namespace_id: UUID) -> HttpResponse:
    account_of(request, _MANAGE)
    shown, filters = get_object_or_404(Namespace, id=namespace_id), EntryFilters(request.GET)
    if not filters.is_valid():
        page = paging.Page[Entry]([])
    elif query := filters.cleaned_data["q"]:
        page = paging.Page(recalling.ranked(shown, by_text.search(shown, query, paging.PAGE_SIZE)))
    else:
        entries = shown.entries.all().live().filter(seq__lt=filters.cleaned_data["before"] or shown.seq + 1)
        page = paging.newest(entries.defer("vector").order_by("-seq"), cursor="seq")
    context = {"namespace": shown, "filters": filters, "page": page, "rows": _opened(page.rows)}
    return render(request, "memory/namespace.html", context)


@require_safe
def entry(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    account_of(request, _MANAGE)
    shown = get_object_or_404(Entry.objects.select_related("namespace__keyring"), id=entry_id)
    context: dict[str, object] = {"entry": shown, "namespace": shown.namespace}
    if shown.deleted_seq:
        context["deletion"] = Event.objects.filter(trail=shown.namespace_id, seq=shown.deleted_seq).first()
    elif shown.expires_at is None or shown.expires_at > clock.now():
        linked = recalling.neighbours(shown.namespace, [shown])[: paging.PAGE_SIZE]
        context |= {"is_live": True, "text": _text_of(shown), "rows": _opened(linked)}
    return render(request, "memory/entry.html", context)


@require_POST
def delete_entry(request: HttpRequest, entry_id: UUID) -> HttpResponse:
    account = account_of(request, _MANAGE)
    doomed = get_object_or_404(Entry, id=entry_id)
    if objection := objections.to_deleting(Entry.objects.all().kept().filter(id=entry_id)):
        messages.error(request, f"Nothing was deleted. {objection}")
        return redirect(doomed.namespace)
    writing.delete(doomed.namespace_id, [doomed.id], account.username)
    messages.success(request, "The entry is deleted.")
    return redirect(doomed.namespace)


@require_POST
def empty_namespace(request: HttpRequest, namespace_id: UUID) -> HttpResponse:
    account = account_of(request, _MANAGE)
    emptied, form = get_object_or_404(Namespace, id=namespace_id), Emptying(request.POST)
    if not form.is_valid():
        messages.error(request, "Nothing was deleted, because the form was incomplete. Try again.")
        return redirect(emptied)
    seen = emptied.entries.all().kept().filter(seq__lte=form.cleaned_data["upto"])
    if objection := objections.to_deleting(seen):
        messages.error(request, f"Nothing was deleted, because an entry must stay. {objection}")
        return redirect(emptied)
    doomed = seen.values_list("id", flat=True)
    deleted, stop_at = 0, time.monotonic() + _SECONDS_OF_DELETING
    while time.monotonic() < stop_at and (batch := list(doomed[: writing.BATCH])):
        deleted += writing.delete(emptied.id, batch, account.username)
    told = f"Deleted {deleted:,} entr{pluralize(deleted, 'y,ies')}."
    if left := doomed.count():
        messages.error(request, f"{told} {left:,} more did not fit in one go: delete all again.")
    else:
        messages.success(request, told)
    return redirect(emptied)


def _opened(entries: Iterable[Entry]) -> list[tuple[Entry, str | None]]:
    return [(each, _text_of(each)) for each in entries]


def _text_of(entry: Entry) -> str | None:
    """None if it is damaged, which must not keep it from being deleted."""
    try:
        return entry.text
    except Unreadable:
        return None
