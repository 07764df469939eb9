"""Finding events. The apps that know of actions, workflows and outcomes register how to find theirs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time
from typing import Any, Literal

from django import forms
from django.contrib.auth import get_user_model
from django.db.models import QuerySet
from django.utils import timezone

from audit import sentences
from audit.models import Event
from audit.pages import paging

Column = Literal["trail", "ref"]
Finder = Callable[[str], Sequence[QuerySet[Any, Any]]]
"""Given what was typed or chosen, the ids of the things that match it."""

# Every zone can express these.
_DAYS = date(1970, 1, 2), date(9998, 12, 31)
_COLUMNS: dict[str, Column] = {"action": "ref", "workflow": "trail"}
_finders: defaultdict[str, list[Finder]] = defaultdict(list)
_outcomes: dict[str, tuple[Column, Finder, list[tuple[str, str]]]] = {}


def register(field: Literal["action", "workflow", "run"], finder: Finder) -> None:
    _finders[field].append(finder)


def register_outcomes(of: str, column: Column, finder: Finder, choices: Iterable[tuple[str, Any]]) -> None:
    labelled = [(f"{of}.{value}", f"{of.capitalize()}: {str(label).lower()}") for value, label in choices]
    _outcomes[of] = column, finder, labelled


def _kinds() -> list[tuple[str, Any]]:
    """By family, such as `decision`, which can be chosen as a whole."""
    families: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
    for kind, label in sentences.labels().items():
        families[kind.partition(".")[0]].append((kind, label))
    grouped = [(name.capitalize(), [(name, f"Any {name} event"), *kinds]) for name, kinds in sorted(families.items())]
    return [("", "Any"), *grouped]


def _outcome_choices() -> list[tuple[str, str]]:
    return [("", "Any"), *(choice for _, _, choices in _outcomes.values() for choice in choices)]


def day_field(label: str) -> forms.DateField:
    """In one order only, since 01/02/2026 is two different days."""
    return forms.DateField(
        label=label,
        required=False,
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}),
        error_messages={"invalid": "Write a day as year-month-day, such as 2026-03-31."},
    )


class Search(paging.Filters):
    actor = forms.CharField(label="Person", max_length=150)
    action = forms.CharField(max_length=200)
    workflow = forms.CharField(max_length=200)
    outcome = forms.ChoiceField(choices=_outcome_choices)
    kind = forms.ChoiceField(label="Event", choices=_kinds, widget=paging.LongSelect)
    run = forms.CharField(
        label="Run or request", max_length=500, widget=forms.TextInput({"placeholder": "Title, key or id"})
    )
    since = day_field("From")
    until = day_field("To")

    def clean_actor(self) -> str:
        typed: str = self.cleaned_data["actor"]
        alike = get_user_model().objects.filter(username__iexact=typed).values_list("username", flat=True)
        return names[0] if typed and len(names := list(alike)) == 1 else typed

    def clean_until(self) -> date | None:
        until: date | None = self.cleaned_data["until"]
        if until and (since := self.cleaned_data.get("since")) and until < since:
            raise forms.ValidationError("The period ends before it begins.")
        return until

    def apply(self, *, without: Iterable[str] = ()) -> QuerySet[Event]:
        if not self.is_valid():
            return Event.objects.none()
        chosen: dict[str, Any] = self.cleaned_data | dict.fromkeys(without, "")
        conditions = {
            "actor": chosen["actor"],
            "kind__in": [kind for kind in sentences.labels() if chosen["kind"] in (kind, kind.partition(".")[0])],
            "at__gte": chosen["since"] and moment(chosen["since"], time.min),
            "at__lte": chosen["until"] and moment(chosen["until"], time.max),
        }
        events = Event.objects.filter(**{name: value for name, value in conditions.items() if value})
        if chosen["run"]:
            events = _of_trails(events, chosen["run"])
        for field, column in _COLUMNS.items():
            if chosen[field]:
                events = _among(events, column, [ids for find in _finders[field] for ids in find(chosen[field])])
        if chosen["outcome"]:
            of, _, value = chosen["outcome"].partition(".")
            column, find, _ = _outcomes[of]
            events = _among(events, column, find(value))
        return events


def _of_trails(events: QuerySet[Event], typed: str) -> QuerySet[Event]:
    """An id also finds the trail of anything else, such as a journal, or a run whose row is gone."""
    named = [trails for find in _finders["run"] for trails in find(typed)]
    if ids := paging.id_in(typed):
        by_id = Event.objects.filter(trail__range=ids)
        # As a constant, one trail is read from its index however the list is ordered.
        if ids[0] == ids[1] and by_id.exists():
            return events.filter(trail=ids[0])
        named.append(by_id.values("trail"))
    return _among(events, "trail", named)


def _among(events: QuerySet[Event], column: Column, ids: Sequence[QuerySet[Any, Any]]) -> QuerySet[Event]:
    # One union, which PostgreSQL joins. Lists joined by OR would each be searched anew for every event.
    return events.filter(**{f"{column}__in": ids[0].union(*ids[1:], all=True) if ids[1:] else ids[0]})


def moment(day: date, at: time) -> datetime:
    """In the reader's zone."""
    return datetime.combine(min(max(day, _DAYS[0]), _DAYS[1]), at, timezone.get_current_timezone())
