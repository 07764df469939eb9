"""Choosing what a bundle is of, as the page and the command both do."""

from datetime import date, datetime, time
from typing import Any

from django import forms
from django.utils import timezone

from agentflow.engine.models import Run
from agentflow.evidence import scopes, stories
from agentflow.evidence.scopes import Scope
from approvals.models import Obligation
from audit.pages import paging
from audit.searching import day_field

# Every zone can express these.
_DAYS = date(1970, 1, 2), date(9998, 12, 31)


class ScopeForm(forms.Form):
    of = forms.CharField(
        label="Run or request",
        required=False,
        max_length=500,
        help_text="Its id, the first 8 characters of that, the address of its page, or a run's key.",
    )
    since = day_field("From")
    until = day_field("To")
    reveal = forms.BooleanField(
        label="Include sensitive values",
        required=False,
        help_text="This is recorded on each run as revealing them. Without it, a run that has any comes without its "
        "data and files. The report is complete, and masks them, either way.",
    )

    scope: Scope
    subject: Run | Obligation | None = None

    def clean_of(self) -> str:
        typed: str = self.cleaned_data["of"]
        if typed:
            found = _named(typed)
            if not found:
                raise forms.ValidationError(f"There is no run or request “{typed}”.")
            if len(found) > 1:
                raise forms.ValidationError(f"“{typed}” names more than one run or request. Give the whole id.")
            self.subject = found[0]
        return typed

    def clean(self) -> dict[str, Any]:
        since, until = self.cleaned_data.get("since"), self.cleaned_data.get("until")
        if self.errors:
            return self.cleaned_data
        if self.subject and (since or until):
            raise forms.ValidationError("Give a run or a request, or else a period, but not both.")
        if isinstance(self.subject, Run):
            self.scope = scopes.of_run(self.subject.id)
        elif self.subject:
            if (story := stories.find(self.subject.trail_id, self.subject.id)) is None:
                raise forms.ValidationError("This request's events are missing. Run `agentflow audit verify`.")
            self.scope = scopes.of_request(story)
        elif not (since and until):
            raise forms.ValidationError("Give a run or a request, or else the first and the last day of a period.")
        elif since > until:
            raise forms.ValidationError("The period ends before it begins.")
        else:
            self.scope = scopes.of_period(_moment(since, time.min), _moment(until, time.max))
        return self.cleaned_data


def _moment(day: date, at: time) -> datetime:
    return datetime.combine(min(max(day, _DAYS[0]), _DAYS[1]), at, timezone.get_current_timezone())


def _named(typed: str) -> list[Run | Obligation]:
    found: dict[object, Run | Obligation] = {run.id: run for run in Run.objects.filter(key=typed)[:2]}
    # In an address, the last id is the most particular.
    parts = typed.partition("?")[0].partition("#")[0].split("/")
    spans = [span for part in parts if (len(parts) == 1 or len(part) == 36) and (span := paging.id_range(part))]
    for model in (Run, Obligation) if spans else ():
        found |= {each.id: each for each in model._default_manager.filter(id__range=spans[-1])[:2]}
    return list(found.values())
