"""The period and the workflow that a page of charts is about. Both live in its address."""

from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from django import forms

from agentflow.attention.line import workflow_name
from agentflow.figures import periods, reading
from agentflow.figures.periods import Period
from agentflow.workflow.definition import workflows
from audit.pages import paging
from audit.searching import day_field

_PERIODS = {
    "1h": ("Last hour", periods.HOUR),
    "24h": ("Last 24 hours", periods.DAY),
    "7d": ("Last 7 days", periods.WEEK),
    "30d": ("Last 30 days", 30 * periods.DAY),
    "90d": ("Last 13 weeks", 13 * periods.WEEK),
    "1y": ("Last year", 53 * periods.WEEK),
}
_USUAL = "24h"
LONGEST = 54 * periods.WEEK


def require_a_likely_year(moment: date | None) -> None:
    """Near the calendar's ends, a period could not be widened to whole weeks."""
    if moment and not 2000 <= moment.year < 3000:
        raise forms.ValidationError("Give a year from 2000 to 2999.")


class ChartFilters(paging.Filters):
    workflow = forms.CharField(max_length=200)
    period = forms.ChoiceField(choices=[(name, label) for name, (label, _) in _PERIODS.items()])
    since = day_field("Or from (UTC)")
    until = day_field("To (UTC)")

    def __init__(self, data: Any, now: datetime) -> None:
        self._is_given, self._now = any(data.get(name) for name in self.base_fields), now
        super().__init__({name: data.get(name) for name in self.base_fields} | {"period": data.get("period") or _USUAL})
        names = sorted({*workflows.newest(), *reading.workflows(), (data.get("workflow") or "").strip()} - {""})
        choices = [("", "Any"), *((name, workflow_name(name)) for name in names)]
        self.fields["workflow"].widget = forms.Select(choices=choices)

    @property
    def are_set(self) -> bool:
        return self._is_given

    def clean_since(self) -> datetime | None:
        return _midnight(self.cleaned_data["since"])

    def clean_until(self) -> datetime | None:
        last = _midnight(self.cleaned_data["until"])
        return last and last + periods.DAY

    def clean(self) -> None:
        if since := self.cleaned_data.get("since"):
            length = (self.cleaned_data.get("until") or self._now) - since
            if length <= timedelta():
                self.add_error("since", "The period ends before it begins.")
            elif length > 366 * periods.DAY:
                self.add_error("since", "A period can be a year long at most.")

    def scope(self) -> reading.Scope:
        """Days, where any is given, outweigh the choice of a period."""
        chosen, now = self.cleaned_data, self._now
        since, until, length = chosen["since"], chosen["until"], _PERIODS[chosen["period"]][1]
        if since or until:
            return reading.Scope(Period.around(since or until - length, until or now, now), chosen["workflow"])
        return reading.Scope(Period.last(length, now), chosen["workflow"])


def _midnight(day: date | None) -> datetime | None:
    require_a_likely_year(day)
    return datetime.combine(day, time.min, UTC) if day else None
