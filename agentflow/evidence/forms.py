"""Choosing what a bundle is of, as the page and the command both do."""

from datetime import time
from typing import Any

from django import forms

from agentflow.engine.models import Run
from agentflow.evidence import naming, scopes, stories
from agentflow.evidence.scopes import Scope
from approvals.models import Obligation
from audit.searching import day_field, moment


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
            found = naming.exactly(typed)
            if not found:
                raise forms.ValidationError(
                    f"There is no run or request “{typed}”. The history finds one by its title."
                )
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
            self.scope = scopes.of_period(moment(since, time.min), moment(until, time.max))
        return self.cleaned_data
