"""A run as of any of its events, and forking it from there."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.console import story
from agentflow.console.finding import find_run
from agentflow.engine import access, revealing
from agentflow.engine.repairs import forks
from agentflow.engine.starting import MAX_NAME
from agentflow.engine.transition import IllegalTransition
from agentflow.evals import saving
from agentflow.workflow.errors import InvalidInput
from audit.access import account_of
from audit.encryption.cipher import Unreadable
from audit.models import Event
from audit.pages import views as history
from audit.states import Diverged


class ForkForm(forms.Form):
    key = forms.CharField(
        required=False, max_length=MAX_NAME, label="Key (optional)", help_text="A fork does not inherit the run's key."
    )
    paused = forms.BooleanField(
        required=False, label="Begin paused", help_text="So that an admin can correct its state before anything runs."
    )


@require_safe
def event(request: HttpRequest, run_id: UUID, seq: int) -> HttpResponse:
    """The history's own page, for whoever may see the run, with as much as they may read."""
    account = account_of(request)
    run = find_run(account, run_id)
    found = get_object_or_404(Event, trail=run.id, seq=seq)
    context = history.moment(request, run, found, with_state=access.may_read_state(account, run))
    if "data" in context and not account.has_perm("audit.read_history"):
        context["data"] = story.detail_of(context["data"])
    return render(request, "audit/event.html", {**context, "route": "run-event"})


@require_http_methods(["GET", "HEAD", "POST"])
def save_case(request: HttpRequest, run_id: UUID, seq: int) -> HttpResponse:
    """A case holds more than the state: what reviewers said, and all that the run's children did."""
    account = account_of(request)
    run = find_run(account, run_id)
    if not account.has_perm("engine.read_runs"):
        raise PermissionDenied
    get_object_or_404(Event, trail=run.id, seq=seq)
    try:
        marked = revealing.marked_in_family(run)
        if marked and request.method != "POST":
            raise saving.Unsaved("It would reveal sensitive values, so it takes the button on this page.")
        case = saving.save(run, seq)
        for each in marked:
            revealing.record(each, account.username)
    except (saving.Unsaved, Unreadable, Diverged) as refusal:
        messages.error(request, f"No case was saved. {refusal}")
        return redirect("run-event", run.id, seq)
    named = content_disposition_header(True, f"{run.workflow}-{str(run.id)[:8]}-{seq}.toml")
    headers = {"Content-Disposition": named, "Cache-Control": "no-store"}
    return HttpResponse(case, content_type="application/toml; charset=utf-8", headers=headers)


@require_http_methods(["GET", "HEAD", "POST"])
def fork(request: HttpRequest, run_id: UUID, seq: int) -> HttpResponse:
    account = account_of(request)
    run = find_run(account, run_id, to="fork")
    try:
        point = forks.point_for(run, seq)
    except InvalidInput:
        raise Http404 from None
    form = ForkForm(request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            key, paused = form.cleaned_data["key"] or None, form.cleaned_data["paused"]
            return redirect(forks.fork(run.id, seq, account.username, key=key, paused=paused))
    except (IllegalTransition, InvalidInput) as refusal:
        form.add_error(None if run.rolls_back_id else "key", str(refusal))
    context = {"run": run, "seq": seq, "point": point, "form": form}
    return render(request, "console/fork.html", context, status=422 if form.errors else 200)
