"""The page of limits on workflows and actions."""

from datetime import timedelta
from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow.console.switches.choosing import workflows_and_actions
from agentflow.engine.models import Run, StoredLimit
from agentflow.engine.obstacles import limits, turns
from agentflow.engine.statuses import Status
from agentflow.workflow.pacing import MOST, UNITS, Limit
from audit.access import account_of


class LimitForm(forms.Form):
    on = forms.ChoiceField(
        label="Limit",
        choices=lambda: [("", "Choose…"), *workflows_and_actions()],
        error_messages={"required": "Choose a workflow or an action."},
    )
    concurrency = forms.IntegerField(label="At once", required=False, min_value=1, max_value=MOST)
    rate = forms.IntegerField(label="Starts", required=False, min_value=1, max_value=MOST)
    per = forms.TypedChoiceField(
        coerce=int, initial=60, choices=[(seconds, unit.capitalize()) for unit, seconds in reversed(UNITS.items())]
    )

    def clean(self) -> None:
        if not self.errors and not self.limit and tuple(self.cleaned_data["on"].split(":", 1)) not in limits.declared():
            raise forms.ValidationError("Give a number: how many at once, or how many starts.")

    @property
    def limit(self) -> Limit:
        given = self.cleaned_data
        return Limit(concurrency=given["concurrency"], rate=given["rate"], per=timedelta(seconds=given["per"]))


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    account = account_of(request, "engine.operate_runs")
    form = LimitForm(request.POST if request.method == "POST" and "clear" not in request.POST else None)
    if "clear" in request.POST or form.is_valid():
        kind, _, name = (form.cleaned_data["on"] if form.is_bound else request.POST["clear"]).partition(":")
        limits.choose(cast(limits.Kind, kind), name, form.limit if form.is_bound else None, account.username)
        said = f"{form.limit} for the {kind} {name}." if form.is_bound else "The code's own limit, if any, holds again."
        messages.success(request, said)
        return redirect("limits")
    context = {"form": form, "limits": [_describe(row) for row in limits.listed()]}
    return render(request, "console/switches/limits.html", context, status=422 if form.errors else 200)


def _describe(row: StoredLimit) -> dict[str, Any]:
    if row.kind == "action":
        under_way, waiting = turns.in_flight(row.name), turns.waiting(row.name).count()
    else:
        runs = Run.objects.filter(workflow=row.name)
        under_way, waiting = runs.filter(status=Status.RUNNING).count(), runs.filter(ring_at__isnull=False).count()
    in_force, in_code = limits.in_force(row), limits.read(row.declared)
    return {"row": row, "in_force": str(in_force), "in_code": str(in_code), "under_way": under_way, "waiting": waiting}
