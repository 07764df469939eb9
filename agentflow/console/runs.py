"""The list of runs, a run's page, and what an operator can do from it."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST, require_safe

from agentflow.attention.line import workflow_name
from agentflow.console import causes, story
from agentflow.console.family import with_undoing
from agentflow.console.finding import find_run
from agentflow.console.signal_form import SignalForm
from agentflow.engine import access, controls, signals
from agentflow.engine.models import Run, Stand
from agentflow.engine.repairs import batches, retrying
from agentflow.engine.statuses import UNFINISHED, Status
from agentflow.engine.transition import IllegalTransition
from agentflow.workflow.definition import workflows
from audit.access import account_of
from audit.pages import downloads, paging

_CONTROLS = {"pause": controls.pause, "resume": controls.resume, "retry": retrying.retry, "cancel": controls.cancel}


class _Steps(forms.Field):
    widget = forms.MultipleHiddenInput

    def to_python(self, value: Any) -> list[str]:
        return [forms.CharField(max_length=200, strip=False).clean(each) for each in value or () if each]


class RunFilters(paging.Filters):
    q = forms.CharField(label="Search", max_length=200, widget=forms.TextInput({"type": "search"}))
    status = forms.ChoiceField(choices=[("", "Any"), *Status.choices])
    workflow = forms.CharField(max_length=200)
    cause = forms.CharField(max_length=100, widget=forms.HiddenInput)
    parent = forms.UUIDField(widget=forms.HiddenInput)
    waiting_for = forms.ChoiceField(choices=Stand.choices, widget=forms.HiddenInput)
    step = _Steps()
    unfinished = forms.BooleanField(widget=forms.HiddenInput)
    before = forms.UUIDField(widget=forms.HiddenInput)

    def offer_workflows(self, runs: QuerySet[Run]) -> None:
        """Those that are loaded, the rollbacks that there have been, and whatever the address names."""
        chosen = self.cleaned_data.get("workflow") if self.is_valid() else None
        rollbacks = runs.filter(rolls_back__isnull=False).values_list("workflow", flat=True).distinct()

        # Asked only when the filters are drawn, which a live update does not do.
        def choices() -> list[tuple[str, str]]:
            names = sorted({*workflows.newest(), *rollbacks, chosen or ""} - {""})
            return [("", "Any"), *((name, workflow_name(name)) for name in names)]

        self.fields["workflow"].widget = forms.Select(choices=choices)  # type: ignore[arg-type]

    def offer_causes(self, runs: QuerySet[Run]) -> None:
        """Those that some failed run has, once the list is of failed runs."""
        chosen = self.cleaned_data.get("cause") if self.is_valid() else None
        if chosen or self.data.get("status") == Status.FAILED:
            found = {*runs.filter(status=Status.FAILED).values_list("cause", flat=True).distinct(), chosen or ""} - {""}
            labelled = sorted(((each, causes.of(each).label) for each in found), key=lambda pair: pair[1])
            self.fields["cause"].widget = forms.Select(choices=[("", "Any"), *labelled])

    def apply(self, runs: QuerySet[Run]) -> QuerySet[Run]:
        if not self.is_valid():
            return runs.none()
        chosen = self.cleaned_data
        if chosen["before"] and (last := runs.filter(id=chosen["before"]).only("created_at").first()):
            runs = runs.filter(created_at__lte=last.created_at).exclude(created_at=last.created_at, id__gte=last.id)
        for word in chosen["q"].split():
            matches = Q(title__icontains=word) | Q(key__icontains=word)
            runs = runs.filter(matches | Q(id__range=ids) if (ids := paging.id_range(word)) else matches)
        if chosen["unfinished"]:
            runs = runs.filter(status__in=UNFINISHED)
        conditions = {name: chosen[name] for name in ("status", "workflow", "cause", "parent")}
        conditions |= {"stand": chosen["waiting_for"], "step__in": chosen["step"]}
        return runs.filter(**{name: value for name, value in conditions.items() if value})


def listed(runs: QuerySet[Run]) -> QuerySet[Run]:
    return (
        with_undoing(runs).defer("state_box", "entry_box", "ending_box", "move", "queue").order_by("-created_at", "-id")
    )


@require_safe
def runs(request: HttpRequest) -> HttpResponse:
    account = account_of(request)
    if not access.sees_runs(account):
        raise PermissionDenied
    filters, visible = RunFilters(request.GET), access.visible_to(account)
    filters.offer_workflows(visible)
    filters.offer_causes(visible)
    page, chosen = paging.newest(listed(filters.apply(visible))), filters.cleaned_data
    context = {"filters": filters, "page": page, "may_start": access.may_start(account)}
    if chosen.get("parent"):
        context["parent"] = visible.filter(id=chosen["parent"]).only("title").first()
    if access.may_operate(account) and (chosen.get("status") == Status.FAILED or chosen.get("cause")):
        on_every_page = RunFilters({**request.GET.dict(), "step": request.GET.getlist("step"), "before": ""})
        context |= {"retriable": on_every_page.apply(visible).count(), "most": batches.MOST_AT_A_TIME}
    return render(request, "console/runs.html", context)


@require_safe
def run(request: HttpRequest, run_id: UUID) -> HttpResponse:
    found = find_run(account_of(request), run_id)
    return _show(request, found, SignalForm(found))


@require_POST
def control(request: HttpRequest, run_id: UUID, verb: str) -> HttpResponse:
    if verb not in _CONTROLS:
        raise Http404
    account = account_of(request)
    found = find_run(account, run_id, to=verb)
    try:
        _CONTROLS[verb](found.id, account.username)
    except IllegalTransition as refusal:
        messages.error(request, str(refusal))
    return redirect(found)


@require_POST
def signal(request: HttpRequest, run_id: UUID) -> HttpResponse:
    account = account_of(request)
    found = find_run(account, run_id, to="signal")
    form = SignalForm(found, request.POST)
    try:
        if form.is_valid():
            signals.deliver(found.id, form.prepared, account.username)
            return redirect(found)
    except IllegalTransition as refusal:
        form.add_error(None, str(refusal))
    return _show(request, found, form, status=422)


@require_safe
def file(request: HttpRequest, run_id: UUID, file_id: UUID) -> HttpResponse:
    account = account_of(request)
    found = find_run(account, run_id)
    if not access.may_read_state(account, found):
        raise PermissionDenied
    return downloads.download(found.keyring, found.read_state().value, file_id)


def _show(request: HttpRequest, found: Run, form: SignalForm, status: int = 200) -> HttpResponse:
    given = [request.GET.get(name, "") for name in ("before", "before_message")]
    before, before_message = (int(each[:9]) if each.isdecimal() else None for each in given)
    context: dict[str, Any] = story.tell(found, account_of(request), before, before_message)
    return render(request, "console/run.html", {**context, "form": form}, status=status)
