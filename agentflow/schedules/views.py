"""The pages of schedules."""

from contextlib import suppress
from itertools import islice
from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from agentflow.schedules import access, changing, firing
from agentflow.schedules.changing import Refused
from agentflow.schedules.forms import ScheduleForm
from agentflow.schedules.inputs import Input
from agentflow.schedules.models import Schedule, existing
from agentflow.schedules.times import Times, zones
from agentflow.schedules.trouble import Trouble, troubles
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import InvalidInput
from audit import clock
from audit.access import READ_HISTORY, Account, account_of
from audit.encryption.cipher import Unreadable
from audit.models import Event

_NEXT_IN_A_LIST, _NEXT, _LATEST = 3, 5, 10
_CONTROLS = {
    "pause": (changing.pause, "{} is paused."),
    "resume": (changing.resume, "{} is on again, at your request."),
    "dismiss": (changing.dismiss, "That is dismissed. The history of {} keeps it."),
    "remove": (changing.remove, "{} is removed. Its runs go on."),
}


def _operator(request: HttpRequest) -> Account:
    if not access.may_schedule(account := account_of(request)):
        raise PermissionDenied
    return account


@require_safe
def schedules(request: HttpRequest) -> HttpResponse:
    _operator(request)
    listed = list(existing())
    found = troubles(listed)
    rows = sorted((_told(each, found, _NEXT_IN_A_LIST) for each in listed), key=lambda row: not row["troubles"])
    return render(request, "schedules/schedules.html", {"rows": rows})


@require_safe
def schedule(request: HttpRequest, schedule_id: UUID) -> HttpResponse:
    account, found = _operator(request), get_object_or_404(Schedule, id=schedule_id)
    if found.removed_at:
        messages.info(request, f"{found.name} has been removed.")
        return redirect("schedules")
    events = Event.objects.filter(trail=found.id).exclude(kind="schedule.started").defer("payload")
    context = {
        **_told(found, troubles([found]), _NEXT),
        "runs": found.runs.only("status", "stand", "labels", "created_at", "title")[:_LATEST],
        "events": events.order_by("-seq")[:_LATEST],
        "may_read_input": access.may_read_input(account, found),
        "may_read_history": account.has_perm(READ_HISTORY),
    }
    with suppress(Unreadable):
        given = Input.of(found)
        context |= {"labels": given.labels, "opens": True}
        if context["may_read_input"]:
            context["input"] = given.mask.hide_fields(given.values)
    return render(request, "schedules/schedule.html", context)


def _told(found: Schedule, every_trouble: list[Trouble], times: int) -> dict[str, Any]:
    return {
        "schedule": found,
        "troubles": [each for each in every_trouble if each.schedule is found],
        "next": [(moment, found.times.written(moment)) for moment in found.next_times(times)],
        "last": found.runs.only("status", "created_at").first(),
    }


@require_http_methods(["GET", "HEAD", "POST"])
def new(request: HttpRequest) -> HttpResponse:
    account, loaded = _operator(request), workflows.newest()
    if (workflow := loaded.get(request.GET.get("workflow", ""))) is None:
        return render(request, "schedules/choose.html")
    return _fill_in(request, account, workflow, None)


@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, schedule_id: UUID) -> HttpResponse:
    account, found = _operator(request), get_object_or_404(existing(), id=schedule_id)
    if (workflow := workflows.newest().get(found.workflow)) is None:
        messages.error(request, f"The workflow {found.workflow} is not loaded here, so its input cannot be checked.")
        return redirect(found)
    return _fill_in(request, account, workflow, found)


def _fill_in(request: HttpRequest, account: Account, workflow: Workflow[Any], found: Schedule | None) -> HttpResponse:
    may_read = found is None or access.may_read_input(account, found)
    form = ScheduleForm(request, workflow, found, may_read=may_read, anew="anew" in request.GET)
    context = {"form": form, "workflow": workflow, "schedule": found, "zones": zones()}
    try:
        if "preview" in request.POST or "add" in request.POST:
            form.full_clean()
            form.errors.clear()
            if "preview" in request.POST:
                times = Times.read(form.data.get("cron", ""), form.data.get("zone", ""))
                coming = [times.written(each) for each in islice(times.after(clock.now()), _NEXT)]
                context["preview"] = {"words": times.in_words, "next": coming}
        elif form.is_bound and (terms := form.terms()):
            if found is None:
                return redirect(changing.make(form.cleaned_data["name"], workflow.name, terms, account))
            found.revision = form.cleaned_data["revision"]
            return redirect(changing.change(found, terms, account))
    except InvalidInput as error:
        form.add_problems(error)
    except Refused as refusal:
        form.add_error(None, str(refusal))
    return render(request, "schedules/form.html", context, status=422 if form.mistakes else 200)


@require_POST
def control(request: HttpRequest, schedule_id: UUID, verb: str) -> HttpResponse:
    account = _operator(request)
    if verb != "run" and verb not in _CONTROLS:
        raise Http404
    found = get_object_or_404(Schedule, id=schedule_id)
    try:
        if verb == "run":
            seen = request.POST.get("seen", "")
            return redirect(firing.run_now(found.id, account, seen=int(seen[:9]) if seen.isdecimal() else None))
        service, told = _CONTROLS[verb]
        found = service(found.id, account)
        messages.success(request, told.format(found.name))
    except Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("schedules" if found.removed_at or "list" in request.POST else found)
