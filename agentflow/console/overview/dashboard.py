"""The operator's first page: is work flowing, and what needs a person?"""

from django.db.models import Count, Min, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.console.runs import listed, overdue_lately
from agentflow.engine import presence, rollback
from agentflow.engine.models import Process, Run
from agentflow.engine.statuses import Status
from approvals import staffing
from approvals.models import FOR_OPERATORS, Kind, Obligation
from approvals.models import Status as ObligationStatus
from approvals.notifications import deliveries
from audit.access import account_of
from audit.clock import Now

_SHOWN = 6


@require_safe
def dashboard(request: HttpRequest) -> HttpResponse:
    account_of(request, "engine.operate_runs")
    counts = dict(Run.objects.values_list("status").annotate(Count("id")))
    most = max(counts.values(), default=1)
    pending = Obligation.objects.filter(status=ObligationStatus.PENDING)
    approvals = pending.filter(kind=Kind.APPROVAL)
    by_group = approvals.values("reviewers").annotate(
        count=Count("id"),
        late=Count("id", filter=Q(deadline__lte=Now())),
        oldest=Min("created_at"),
        soonest=Min("deadline"),
    )
    context = {
        "missing": presence.what_is_missing(),
        "undelivered": deliveries.in_trouble().count(),
        "total": sum(counts.values()),
        "by_status": [
            (each, counts.get(each, 0), round(100 * counts.get(each, 0) / most, 1)) for each in Status.values
        ],
        "approvals": approvals.count(),
        "overdue": overdue_lately().count(),
        "by_group": by_group.order_by("soonest")[:20],
        "undecidable": staffing.flagged().count(),
        "stranded": staffing.flagged().defer("request_box").order_by("deadline")[:_SHOWN],
        "for_operators": dict(pending.filter(kind__in=FOR_OPERATORS).values_list("kind").annotate(Count("id"))),
        "failed": counts.get(Status.FAILED, 0),
        "failures": Run.objects.filter(status=Status.FAILED).select_related("keyring").order_by("-created_at")[:_SHOWN],
        "latest": listed(Run.objects.all())[:_SHOWN],
        "workers": [(each, _loaded(each)) for each in presence.live(presence.WORKER).order_by("started_at")],
        "scheduler": presence.live(presence.SCHEDULER).order_by("-seen_at").first(),
    }
    return render(request, "console/dashboard.html", context)


def _loaded(worker: Process) -> list[str]:
    """Without the rollbacks, since each comes with its workflow."""
    known = sorted(each.rpartition(":") for each in worker.workflows)
    return [f"{name} v{version}" for name, _, version in known if not name.endswith(rollback.SUFFIX)]
