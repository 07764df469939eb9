"""The forms of the privacy pages."""

from django import forms

from agentflow.privacy import periods, scopes
from agentflow.privacy.errors import Refused
from agentflow.privacy.models import Periods
from agentflow.privacy.scopes import Scope
from audit.pages import paging


def _reason(help_text: str) -> forms.CharField:
    return forms.CharField(max_length=scopes.MAX_REASON, widget=forms.Textarea({"rows": 3}), help_text=help_text)


def _days(label: str, help_text: str) -> forms.IntegerField:
    return forms.IntegerField(
        label=label, help_text=help_text, required=False, min_value=1, max_value=periods.MOST_DAYS
    )


class ErasureFilters(paging.Filters):
    by = forms.ChoiceField(choices=[("", "People"), ("retention", "Retention periods")])
    before = forms.UUIDField()


class Refusable(forms.Form):
    def refuse(self, refusal: Refused) -> None:
        self.add_error(refusal.field if refusal.field in self.fields else None, str(refusal))


class ScopeForm(Refusable):
    what = forms.CharField(
        label="Data subject or run",
        max_length=1000,
        widget=forms.TextInput({"autocomplete": "off", "spellcheck": "false"}),
        help_text="A label, such as customer=acme, the id of a run or a request, or a run's key.",
    )

    def clean_what(self) -> Scope:
        try:
            return scopes.read(self.cleaned_data["what"])
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from None


class Confirmation(Refusable):
    reason = _reason("Auditors can read it afterwards, so name a ticket and not the person.")


class HoldForm(ScopeForm):
    reason = _reason("Such as the matter's number.")


class LiftForm(Refusable):
    reason = _reason("Why it is no longer needed.")


class PeriodsForm(Refusable):
    keep_days = _days("Erase runs after", "Days. Leave it empty to keep them until somebody erases them.")
    transcript_days = _days("Erase their context after", "Days. What models read and wrote in a run can go sooner.")
    minimum_days = _days("Minimum period", "Days in which nobody can erase a run. It does not keep its context.")

    def wanted(self, workflow: str) -> Periods:
        return Periods(workflow=workflow, **self.cleaned_data)
