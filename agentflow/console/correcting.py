"""The page on which an admin corrects the state of a run that is standing still."""

from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from agentflow.console.correction_form import CorrectionForm
from agentflow.console.finding import find_run
from agentflow.engine.models import Run, Stand
from agentflow.engine.repairs import corrections
from agentflow.engine.transition import IllegalTransition
from agentflow.engine.versions import catalog
from agentflow.workflow.errors import InvalidInput
from audit import states
from audit.access import account_of

_STALE = (
    "Something has happened to this run since you opened this page. The fields now hold its newest state, "
    "with your edits on top: read them again before you save."
)


@require_http_methods(["GET", "HEAD", "POST"])
def correct(request: HttpRequest, run_id: UUID) -> HttpResponse:
    account = account_of(request)
    run = find_run(account, run_id, to="correct")
    workflow = catalog.find(run.workflow, run.version)
    if workflow is None or run.rolls_back_id:
        return _show(request, run, None, 409 if request.method == "POST" else 200)
    if request.method != "POST":
        return _show(request, run, CorrectionForm(workflow.state, run.read_state().value, run.seq))

    seq, seen = _as_seen(request, run)
    form = CorrectionForm(workflow.state, seen.value, seq, request.POST)
    try:
        if form.is_valid():
            corrections.correct(
                run.id, form.changes, seq=seq, reason=form.cleaned_data["reason"], actor=account.username
            )
            messages.success(request, f"The state is corrected. The run stays {run.status} until an operator acts.")
            return redirect(run)
    except InvalidInput as error:
        form.add_problems(error)
    except IllegalTransition as refusal:
        run = find_run(account, run_id)
        # Only the edits are carried over, or saving again would put back what has changed meanwhile.
        typed = {**form.edits(), "reason": form.cleaned_data["reason"]}
        form = CorrectionForm(workflow.state, run.read_state().value, run.seq, typed)
        form.add_error(None, str(refusal) if run.seq == seq else _STALE)
        return _show(request, run, form, 409)
    return _show(request, run, form, 422)


def _as_seen(request: HttpRequest, run: Run) -> tuple[int, states.State]:
    """The event as of which the form was filled in, and the state then."""
    written = request.POST.get("seq", "")
    seq = int(written[:10]) if written.isdecimal() else 0
    if seq > run.seq or (seen := states.state_at(run, seq)) is None:
        raise BadRequest
    return seq, seen


def _show(request: HttpRequest, run: Run, form: CorrectionForm | None, status: int = 200) -> HttpResponse:
    context = {
        "run": run,
        "form": form,
        "stands_still": run.status in corrections.CORRECTABLE,
        "has_stored_call": bool(run.move.get("effect") or run.queue) or run.stand == Stand.APPROVAL,
    }
    return render(request, "console/correct.html", context, status=status)
