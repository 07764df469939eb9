"""Retrying failed runs from their list, and saying how it went."""

from collections import defaultdict
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.defaultfilters import pluralize
from django.urls import reverse
from django.views.decorators.http import require_POST

from agentflow.console.runs import RunFilters
from agentflow.engine import access
from agentflow.engine.repairs import batches
from audit.access import account_of

_SHOWN_REASONS = _SHOWN_IDS = 5


@require_POST
def retry(request: HttpRequest) -> HttpResponse:
    """The address holds the list's filters, and the form the chosen runs."""
    account = account_of(request, "engine.operate_runs")
    visible, query = access.visible_to(account), request.GET.copy()
    query.pop("before", None)
    if request.POST.get("which") == "all":
        tell(request, batches.retry_matching(RunFilters(query).apply(visible), account.username))
    elif chosen := _chosen(request):
        tell(request, batches.retry_chosen(visible, chosen, account.username))
    else:
        messages.error(request, "No run was chosen. Tick the runs to retry.")
    return redirect(f"{reverse('runs')}?{query.urlencode()}")


def _chosen(request: HttpRequest) -> list[UUID]:
    try:
        chosen = [UUID(each) for each in request.POST.getlist("run")]
    except ValueError:
        raise BadRequest from None
    if len(chosen) > batches.MOST_AT_A_TIME:
        raise BadRequest
    return chosen


def tell(request: HttpRequest, batch: batches.Batch) -> None:
    if batch.retried or not batch.refused:
        more = f" That leaves {batch.remaining:,} for the next time." if batch.remaining else ""
        messages.success(request, f"Retried {len(batch.retried):,} run{pluralize(batch.retried)}.{more}")
    by_reason = defaultdict(list)
    for run_id, reason in batch.refused.items():
        by_reason[reason].append(str(run_id)[:8])
    commonest = sorted(by_reason.items(), key=lambda each: -len(each[1]))
    for reason, ids in commonest[:_SHOWN_REASONS]:
        named = ", ".join(ids[:_SHOWN_IDS]) + (", …" if ids[_SHOWN_IDS:] else "")
        messages.error(request, f"{len(ids):,} {pluralize(ids, 'run was,runs were')} not retried ({named}). {reason}")
    if others := sum(len(ids) for _, ids in commonest[_SHOWN_REASONS:]):
        messages.error(request, f"{others:,} more could not be retried. Retry one from its page to see why.")
