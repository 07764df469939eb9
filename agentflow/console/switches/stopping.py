"""The page of the stop switch."""

from contextlib import suppress
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import Count
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow.console.switches.choosing import workflows_and_actions
from agentflow.engine.models import Effect, Run, Stop
from agentflow.engine.obstacles import stops
from agentflow.engine.statuses import Status
from audit.access import account_of

_SHOWN = 10


class StopForm(forms.Form):
    covers = forms.ChoiceField(
        label="Stop the calls of",
        choices=lambda: [("", "Choose…"), ("everything", "Everything"), *workflows_and_actions()],
        error_messages={"required": "Choose what to stop."},
        help_text="A workflow's stop covers its child runs and its rollbacks too.",
    )
    reason = forms.CharField(
        required=False,
        max_length=stops.MAX_REASON,
        help_text="For your colleagues, and kept in the history for good: name no customer.",
    )


@require_http_methods(["GET", "HEAD", "POST"])
def page(request: HttpRequest) -> HttpResponse:
    account = account_of(request, "engine.stop_calls")
    if request.method == "POST" and "lift" in request.POST:
        return _lift(request, account.username)
    form = StopForm(request.POST if request.method == "POST" else None)
    if form.is_valid():
        kind, _, name = form.cleaned_data["covers"].partition(":")
        stop = stops.place(account.username, reason=form.cleaned_data["reason"], **{kind: name} if name else {})
        messages.success(request, f"The stop switch is on for {stop.covers}.")
        return redirect("stop-switch")
    held = dict(Run.objects.filter(stopped_by__isnull=False).values_list("stopped_by").annotate(Count("id")))
    standing = [(stop, held.get(stop.id, 0)) for stop in stops.in_force()]
    running = Run.objects.filter(status=Status.RUNNING)
    context = {
        "form": form,
        "standing": standing,
        "in_flight": Effect.objects.filter(run__in=running, in_flight=True).count() if standing else 0,
        "lifted": Stop.objects.exclude(lifted_at=None).order_by("-lifted_at")[:_SHOWN],
    }
    return render(request, "console/switches/stop.html", context, status=422 if form.errors else 200)


def _lift(request: HttpRequest, actor: str) -> HttpResponse:
    stop_id = UUID(int=0)
    with suppress(ValueError):
        stop_id = UUID(request.POST["lift"])
    try:
        messages.success(request, f"The stop switch is off for {stops.lift(stop_id, actor).covers}.")
    except stops.Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("stop-switch")
