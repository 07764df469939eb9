"""The page on which an admin goes through what a restored database has forgotten."""

from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.core.paginator import Paginator
from django.db.models import Count, F, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils.http import urlencode
from django.views.decorators.http import require_POST, require_safe

from agentflow.engine.models import ForgottenCall, Run, Stop
from agentflow.engine.obstacles import restores, stops
from agentflow.workflow.errors import InvalidInput
from audit.access import account_of

_PAGE = 50
_SETTLED_AT_A_TIME = 1000


@require_safe
def page(request: HttpRequest) -> HttpResponse:
    account = account_of(request, "engine.stop_calls")
    all_stops = list(Stop.objects.filter(is_for_restore=True).order_by("-placed_at"))
    stop = next((each for each in all_stops if str(each.id) == request.GET.get("restore")), None)
    stop = stop or next(iter(all_stops), None)
    calls = ForgottenCall.objects.filter(stop=stop) if stop else ForgottenCall.objects.none()
    unsettled = Q(happened=None)
    in_order = calls.order_by(F("happened").asc(nulls_first=True), "started_at", "id")
    shown = Paginator(in_order, _PAGE).get_page(request.GET.get("page"))
    runs = Run.objects.only("title").in_bulk([call.run_id for call in shown])
    context = {
        "stop": stop,
        "others": [each for each in all_stops if each != stop],
        "page": shown,
        "calls": [(call, runs.get(call.run_id)) for call in shown],
        "counts": calls.aggregate(
            all=Count("id"),
            unsettled=Count("id", filter=unsettled),
            done=Count("id", filter=unsettled & Q(word="done")),
            overruled=Count("id", filter=Q(happened=False, word="done")),
            nothing=Count("id", filter=unsettled & Q(word="nothing")),
        ),
        "may_settle": stop and not stop.lifted_at and account.has_perm("engine.settle_restores"),
    }
    return render(request, "console/switches/restored.html", context)


@require_POST
def settle(request: HttpRequest) -> HttpResponse:
    actor, answer = account_of(request, "engine.settle_restores").username, request.POST.get("answer")
    try:
        if answer == "as_reported":
            count = restores.settle_as_reported(actor, most=_SETTLED_AT_A_TIME)
            messages.success(request, f"Settled as their workers reported: {count:,}.")
        elif answer in ("happened", "did_not_happen"):
            result = request.POST.get("result", "").strip() or None
            said = {"happened": answer == "happened", "overruling": "overruling" in request.POST}
            call = restores.settle(_call_in(request), actor, result=result, **said)
            messages.success(request, f"{call.action} {'happened' if call.happened else 'did not happen'}: {call.key}.")
        else:
            raise BadRequest
    except stops.Refused as refusal:
        messages.error(request, str(refusal))
    except InvalidInput as error:
        messages.error(request, f"Nothing was changed, since the result is not one that this action gives: {error}.")
    return redirect(f"{reverse('restored')}?{urlencode({'page': request.POST.get('page', 1)})}")


@require_POST
def finish(request: HttpRequest) -> HttpResponse:
    account = account_of(request, "engine.settle_restores")
    try:
        restores.finish(account.username)
        messages.success(request, "The restore is accepted, and calls start again.")
    except stops.Refused as refusal:
        messages.error(request, str(refusal))
    return redirect("restored")


def _call_in(request: HttpRequest) -> UUID:
    try:
        return UUID(request.POST.get("call", ""))
    except ValueError:
        raise BadRequest from None
