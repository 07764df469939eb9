"""The buttons on a line: retrying or cancelling a group of failed runs, and taking note of overdue requests."""

from datetime import datetime

from django.contrib import messages
from django.core.exceptions import BadRequest
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from agentflow.attention import failures, requests
from agentflow.attention.line import OPERATE, counted
from agentflow.console import retrying
from agentflow.engine.repairs import batches
from audit.access import account_of


@require_POST
def retry_group(request: HttpRequest, group: str) -> HttpResponse:
    account = account_of(request, OPERATE)
    retrying.tell(request, batches.retry_matching(failures.runs_of(group), account.username))
    return redirect("dashboard")


@require_POST
def cancel_group(request: HttpRequest, group: str) -> HttpResponse:
    account = account_of(request, OPERATE)
    cancelled, left = failures.cancel(group, _shown_at(request), account.username)
    more = f" That leaves {left:,} with this error." if left else ""
    messages.success(request, f"Cancelled {counted(cancelled, 'run', 'runs')}.{more}")
    return redirect("dashboard")


@require_POST
def mark_overdue_as_seen(request: HttpRequest) -> HttpResponse:
    account = account_of(request, OPERATE)
    count = requests.mark_overdue_as_seen(_shown_at(request), account.username)
    messages.success(request, f"Marked {counted(count, 'request', 'requests')} as seen.")
    return redirect("dashboard")


def _shown_at(request: HttpRequest) -> datetime:
    """What has come about since the page was read is not what its reader meant."""
    try:
        moment = datetime.fromisoformat(request.POST.get("through", ""))
    except ValueError:
        raise BadRequest from None
    if moment.tzinfo is None or moment.year < 2000:
        raise BadRequest
    return moment
