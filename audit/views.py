"""The history: every event, the state as of each, and how it differs from that of any other."""

from collections import defaultdict
from datetime import date, datetime, time
from itertools import islice
from typing import Any
from uuid import UUID

from django import forms
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.utils import timezone
from django.views.decorators.http import require_safe

from audit import comparing, paging, sentences, states
from audit.access import account_of
from audit.cipher import Unreadable
from audit.models import Event, Subject

_READ_HISTORY = "audit.read_history"
_SHOWN_CHANGES = 100
_USUAL = {"": "Everything", "decision": "Decisions", "obligation": "Requests", "effect.done": "Calls made"}


def _kinds() -> list[tuple[str, Any]]:
    """By family, such as `decision`, which can be chosen as a whole."""
    families: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for kind, label in sentences.labels().items():
        families[kind.partition(".")[0]].append((kind, label))
    grouped = [(name.capitalize(), [(name, f"Any {name} event"), *kinds]) for name, kinds in sorted(families.items())]
    return [("", "Any"), *grouped]


class HistoryFilters(paging.Filters):
    actor = forms.CharField(label="Person", max_length=150)
    kind = forms.ChoiceField(label="Event", choices=_kinds)
    run = forms.CharField(label="Run id", max_length=40)
    since = forms.DateField(label="From", widget=forms.DateInput({"type": "date"}))
    until = forms.DateField(label="To", widget=forms.DateInput({"type": "date"}))
    before = forms.IntegerField(widget=forms.HiddenInput)

    def clean_run(self) -> tuple[UUID, UUID] | None:
        typed = self.cleaned_data["run"]
        if typed and paging.id_range(typed) is None:
            raise forms.ValidationError("Give a run's id, or at least its first six characters.")
        return paging.id_range(typed)

    def apply(self) -> QuerySet[Event]:
        if not self.is_valid():
            return Event.objects.none()
        chosen = self.cleaned_data
        conditions = {
            "actor": chosen["actor"],
            "kind__in": [kind for kind in sentences.labels() if chosen["kind"] in (kind, kind.partition(".")[0])],
            "trail__range": chosen["run"],
            "at__gte": _moment(chosen["since"], time.min),
            "at__lte": _moment(chosen["until"], time.max),
            "id__lt": chosen["before"],
        }
        return Event.objects.filter(**{name: value for name, value in conditions.items() if value})


def _moment(day: date | None, at: time) -> datetime | None:
    return datetime.combine(day, at, timezone.get_current_timezone()) if day else None


@require_safe
def history(request: HttpRequest) -> HttpResponse:
    account_of(request, _READ_HISTORY)
    filters = HistoryFilters(request.GET)
    page = paging.newest(filters.apply().defer("payload").order_by("-id"))
    subjects = _subjects_of(page.rows)
    rows = [(event, subjects.get(event.trail)) for event in page.rows]
    return render(request, "audit/history.html", {"filters": filters, "page": page, "rows": rows, "usual": _USUAL})


def _subjects_of(events: list[Event]) -> dict[UUID, Subject]:
    trails = defaultdict(set)
    for event in events:
        trails[event.subject].add(event.trail)
    return {
        subject.id: subject
        for kind, model in Subject.kinds().items()
        for subject in model._default_manager.filter(id__in=trails[kind]).only("title")
    }


@require_safe
def event(request: HttpRequest, trail: UUID, seq: int) -> HttpResponse:
    account_of(request, _READ_HISTORY)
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
