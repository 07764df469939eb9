"""The history: every event, the state as of each, and how it differs from that of any other."""

from itertools import islice
from typing import Any
from uuid import UUID

from django import forms
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from audit import comparing, states, verdicts
from audit.access import READ_HISTORY, account_of
from audit.encryption.cipher import Unreadable
from audit.models import Event, Subject
from audit.pages import paging, subjects
from audit.searching import Search

_SHOWN_CHANGES = 100
_USUAL = {"": "Everything", "decision": "Decisions", "obligation": "Requests", "effect.done": "Calls made"}


class HistoryFilters(Search):
    before = forms.IntegerField(widget=forms.HiddenInput)


@require_safe
def history(request: HttpRequest) -> HttpResponse:
    account_of(request, READ_HISTORY)
    filters = HistoryFilters(request.GET)
    events = filters.apply().defer("payload").order_by("-id")
    before = filters.cleaned_data.get("before")
    page = paging.newest(events.filter(id__lt=before) if before else events)
    owners = subjects.of(page.rows)
    rows = [(event, owners.get(event.trail)) for event in page.rows]
    context = {"filters": filters, "page": page, "rows": rows, "usual": _USUAL, **verdicts.standing()}
    return render(request, "audit/history.html", context)


@require_safe
def event(request: HttpRequest, trail: UUID, seq: int) -> HttpResponse:
    account_of(request, READ_HISTORY)
    event = get_object_or_404(Event, trail=trail, seq=seq)
    if event.subject not in Subject.kinds():
        raise Http404
    subject = get_object_or_404(Subject.kinds()[event.subject], id=trail)
    return render(request, "audit/event.html", {**moment(request, subject, event, with_state=True), "route": "event"})


class Comparison(forms.Form):
    against = forms.IntegerField(label="Compare with event", required=False)

    def __init__(self, data: Any, last: int) -> None:
        super().__init__(data)
        self._last = last
        self.fields["against"].widget.attrs |= {"min": 1, "max": last}

    def clean_against(self) -> int | None:
        against: int | None = self.cleaned_data["against"]
        if against is not None and not 1 <= against <= self._last:
            raise forms.ValidationError(f"The events go from 1 to {self._last}.")
        return against


def moment(request: HttpRequest, subject: Subject, event: Event, *, with_state: bool) -> dict[str, Any]:
    """What an event's page shows. Without `with_state`, no payload is so much as opened."""
    context: dict[str, Any] = {"event": event, "subject": subject, "with_state": with_state}
    if not with_state:
        return context
    form = Comparison(request.GET, subject.seq)
    against = form.cleaned_data["against"] if form.is_valid() else None
    older, newer = sorted((event.seq, against or event.seq - 1))
    context |= {"form": form, "against": against, "older": older, "newer": newer}
    try:
        before, after = states.state_at(subject, older), states.state_at(subject, newer)
        changes = (
            list(islice(comparing.changes(before.value, after.value), _SHOWN_CHANGES + 1)) if before and after else []
        )
        context |= {"data": event.read(subject.cipher).data, "before": before, "after": after}
        context["state"] = after if newer == event.seq else before
        context |= {"changes": changes[:_SHOWN_CHANGES], "more_changes": len(changes) > _SHOWN_CHANGES}
    except (Unreadable, states.Diverged) as error:
        context["damage"] = str(error)
    return context
