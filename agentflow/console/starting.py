"""Starting runs from the browser."""

from typing import Any

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.console.start_form import StartForm
from agentflow.engine import access, starting
from agentflow.engine.models import Run
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.errors import InvalidInput
from approvals.filling.uploads import Uploads
from audit.access import Account, account_of

_START = "engine.start_runs"


@require_safe
def choose(request: HttpRequest) -> HttpResponse:
    account_of(request, _START)
    return render(request, "console/choose.html")


@require_http_methods(["GET", "HEAD", "POST"])
def start(request: HttpRequest, name: str) -> HttpResponse:
    account = account_of(request, _START)
    if (workflow := workflows.newest().get(name)) is None:
        raise Http404
    form = StartForm(workflow.state, request.POST if request.method == "POST" else None, Uploads(request, account.pk))
    started = _start_each(request, account, workflow, form) if form.is_valid() else []
    if len(started) > 1 or (started and form.errors):
        messages.success(
            request, f"Started {len(started)} run{pluralize(len(started))}. The list of runs shows how each goes."
        )
    if started and not form.errors:
        return redirect(started[0]) if len(started) == 1 else redirect("runs")
    # Once some have started, sending them all again would start those twice.
    if not started:
        form.keep_uploads()
    context = {"workflow": workflow, "form": form}
    return render(request, "console/start.html", context, status=422 if form.errors else 200)


def _start_each(request: HttpRequest, account: Account, workflow: Workflow[Any], form: StartForm) -> list[Run]:
    batches, key = form.batches(), form.cleaned_data["key"] or None
    if key and len(batches) > 1:
        form.add_error("key", "A key names one run, so it cannot be used with several files.")
        return []
    options = {name: form.cleaned_data[name] for name in ("requested_by", "labels")}
    options |= {"key": key, "behind": getattr(account, "behind", ())}
    started, refused = [], []
    for uploads in batches:
        try:
            run, created = starting.start(workflow, form.input_with(uploads), started_by=account.username, **options)
        except InvalidInput as error:
            refused.append((uploads, error))
            continue
        if access.find(account, run.id) is None:
            refused.append((uploads, InvalidInput({"key": "Someone else's run has this key."})))
            continue
        if not created:
            messages.info(request, "A run with this key exists already, so no other was started.")
        started.append(run)
    for uploads, problem in refused:
        if uploads and (len(batches) > 1 or "" in problem.problems):
            form.add_error(None, f"{', '.join(str(each.name) for each in uploads.values())}: {problem}")
        else:
            form.add_problems(problem)
    return started
