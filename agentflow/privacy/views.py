"""The pages on which admins erase, and set legal holds and retention periods."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.db.models import Count
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_safe

from agentflow.privacy import finishing, forms, holds, ordering, periods, planning, restoring
from agentflow.privacy.errors import Changed, Refused
from agentflow.privacy.models import Erasure, Hold, Part, Periods, Progress
from agentflow.privacy.scopes import Label, Scope
from agentflow.workflow.definition import workflows
from audit.access import READ_HISTORY, account_of
from audit.models import SYSTEM
from audit.pages import paging

ERASE = "privacy.erase"
_SHOWN = 50
_SECONDS_OF_ERASING = 3


@require_safe
def overview(request: HttpRequest) -> HttpResponse:
    account_of(request, ERASE)
    filters, erasures = (
        forms.ErasureFilters(request.GET),
        Erasure.objects.select_related("keyring").order_by("-ordered_at", "-id"),
    )
    chosen = filters.cleaned_data if filters.is_valid() else {}
    erasures = erasures.filter(ordered_by=SYSTEM) if chosen.get("by") else erasures.exclude(ordered_by=SYSTEM)
    if (before := chosen.get("before")) and (last := Erasure.objects.filter(id=before).first()):
        erasures = erasures.filter(ordered_at__lte=last.ordered_at).exclude(ordered_at=last.ordered_at, id__gte=last.id)
    stored, held = Periods.objects.in_bulk(), list(holds.in_force())
    subjects = holds.subjects_of(held)
    context = {
        "form": forms.ScopeForm(),
        "page": paging.newest(erasures, 20),
        "by_retention": chosen.get("by"),
        "holds": [(hold, subjects.get(hold.subject)) for hold in held],
        "warning": restoring.warning(),
        "periods": [stored.get(name) or Periods(workflow=name) for name in sorted({*stored, *workflows.newest()})],
    }
    return render(request, "privacy/overview.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def erase(request: HttpRequest) -> HttpResponse:
    """A label is posted even for a preview, since an address ends up in logs and in a browser's history."""
    account = account_of(request, ERASE)
    asked = forms.ScopeForm(request.POST if request.method == "POST" else request.GET or None)
    if not asked.is_valid():
        return render(request, "privacy/choose.html", {"form": asked}, status=422 if asked.errors else 200)
    scope, status = asked.cleaned_data["what"], 422
    form = forms.Confirmation(request.POST if "code" in request.POST else None)
    try:
        if form.is_valid():
            ordered = ordering.order(scope, request.POST["code"], form.cleaned_data["reason"], account.username)
            return _carry_out(request, ordered)
    except Refused as refusal:
        form.refuse(refusal)
        status = 409 if isinstance(refusal, Changed) else 422
    return render(
        request, "privacy/preview.html", {**_preview(scope), "form": form}, status=status if form.errors else 200
    )


def _carry_out(request: HttpRequest, ordered: Erasure) -> HttpResponse:
    try:
        finishing.finish(ordered.id, _SECONDS_OF_ERASING)
    except finishing.Unwitnessed as error:
        messages.error(request, str(error))
    return redirect(ordered)


def _preview(scope: Scope) -> dict[str, Any]:
    plan = planning.plan_for(scope)
    going, counts = [*plan.runs, *plan.obligations], plan.count()
    context: dict[str, Any] = {
        "plan": plan,
        "warning": restoring.warning(),
        "what": str(scope) if isinstance(scope, Label) else str(scope.id),
        "name": str(scope) if isinstance(scope, Label) else scope.title,
        "counts": counts,
        "summary": planning.in_words(counts),
        "going": going[:_SHOWN],
        "more_going": max(len(going) - _SHOWN, 0),
        "kept": plan.kept[:_SHOWN],
        "more_kept": max(len(plan.kept) - _SHOWN, 0),
    }
    if isinstance(scope, Label):
        context["spellings"] = planning.other_spellings(scope)
        context["earlier"] = Erasure.objects.filter(fingerprint=scope.fingerprint).order_by("-ordered_at")[:_SHOWN]
    else:
        context["trail"] = scope.id
    return context


@require_safe
def erasure(request: HttpRequest, erasure_id: UUID) -> HttpResponse:
    account_of(request, READ_HISTORY)
    found = get_object_or_404(Erasure, id=erasure_id)
    progress = dict(found.targets.values_list("progress").annotate(Count("id")))
    listed = found.targets.filter(part__in=[Part.RUN, Part.TRANSCRIPT, Part.OBLIGATION]).order_by("id")
    context = {
        "erasure": found,
        "summary": planning.in_words(found.terms["erased"]),
        "done": progress.get(Progress.DONE, 0),
        "stopping": progress.get(Progress.STOPPING, 0),
        "total": sum(progress.values()),
        "targets": listed[:_SHOWN],
        "more": max(listed.count() - _SHOWN, 0),
    }
    return render(request, "privacy/erasure.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
def place_hold(request: HttpRequest) -> HttpResponse:
    account = account_of(request, ERASE)
    form = forms.HoldForm(request.POST if request.method == "POST" else None)
    try:
        if form.is_valid():
            scope = form.cleaned_data["what"]
            holds.place(scope, form.cleaned_data["reason"], account.username)
            messages.success(request, holds.confirmation(scope))
            if warning := holds.warning(scope):
                messages.error(request, warning)
            return redirect("privacy")
    except Refused as refusal:
        form.refuse(refusal)
    return render(request, "privacy/hold.html", {"form": form}, status=422 if form.errors else 200)


@require_http_methods(["GET", "HEAD", "POST"])
def lift_hold(request: HttpRequest, hold_id: UUID) -> HttpResponse:
    account = account_of(request, ERASE)
    hold = get_object_or_404(Hold, id=hold_id)
    form = forms.LiftForm(request.POST if request.method == "POST" else None)
    if hold.lifted_at is None and not form.is_valid():
        context = {"hold": hold, "subject": holds.subjects_of([hold]).get(hold.subject), "form": form}
        return render(request, "privacy/lift.html", context, status=422 if form.errors else 200)
    if hold.lifted_at is None:
        holds.lift(hold.id, form.cleaned_data["reason"], account.username)
    messages.success(request, "The legal hold is lifted.")
    return redirect("privacy")


@require_http_methods(["GET", "HEAD", "POST"])
def set_periods(request: HttpRequest) -> HttpResponse:
    account = account_of(request, ERASE)
    current = periods.of(request.GET.get("workflow", ""))
    try:
        periods.check(current)
    except Refused:
        raise Http404 from None
    form = forms.PeriodsForm(request.POST if request.method == "POST" else None, initial=current.days)
    context: dict[str, Any] = {"form": form, "workflow": current.workflow}
    try:
        if form.is_valid():
            periods.check(wanted := form.wanted(current.workflow))
            # The confirmation names the periods, so that it does not count for others typed since.
            due, seen = periods.newly_due(wanted), str(list(wanted.days.values()))
            if not due or request.POST.get("confirmed") == seen:
                periods.change(wanted, account.username)
                messages.success(request, f"The periods of {wanted.workflow} are saved.")
                return redirect("privacy")
            context |= {"due": planning.in_words(due), "seen": seen}
    except Refused as refusal:
        form.refuse(refusal)
    return render(request, "privacy/periods.html", context, status=422 if form.errors else 200)
