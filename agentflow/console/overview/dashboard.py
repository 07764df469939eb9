"""The operator's first page: is work flowing, and what needs a person?"""

from collections import Counter
from typing import NamedTuple

from django.db.models import Count, Min, Q
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.attention import lines
from agentflow.attention.line import OPERATE, Halts, counted
from agentflow.console.overview import showing
from agentflow.console.runs import listed
from agentflow.engine.models import Run
from agentflow.engine.statuses import UNFINISHED, Status
from approvals.models import Kind, Obligation
from approvals.models import Status as ObligationStatus
from audit.access import account_of

_LATEST = 6
_MOST_GROUPS = 20


class Verdict(NamedTuple):
    tone: str
    headline: str
    detail: str


@require_safe
def dashboard(request: HttpRequest) -> HttpResponse:
    account, look = account_of(request, OPERATE), lines.look()
    counts = Counter[str]()
    for each in look.runs:
        counts[each.status] += each.runs
    asked = Obligation.objects.filter(status=ObligationStatus.PENDING, kind__in=[Kind.APPROVAL, Kind.QUESTION])
    by_group = asked.values("reviewers").annotate(
        count=Count("*"),
        questions=Count("kind", filter=Q(kind=Kind.QUESTION)),
        oldest=Min("created_at"),
        soonest=Min("deadline"),
    )
    groups = list(by_group.order_by("soonest"))
    context = {
        "now": look.now,
        "verdict": _verdict(look, counts[Status.READY]),
        "silent": look.silent,
        "lines": showing.for_reader(look.lines, account),
        "by_status": [(status, counts[status]) for status in UNFINISHED],
        "approvals": sum(each["count"] - each["questions"] for each in groups),
        "questions": sum(each["questions"] for each in groups),
        "by_group": groups[:_MOST_GROUPS],
        "latest": listed(Run.objects.all())[:_LATEST],
    }
    return render(request, "console/dashboard.html", context)


def _verdict(look: lines.Look, ready: int) -> Verdict:
    for halts, tone, headline in (
        (Halts.EVERYTHING, "bad", "Work is not flowing"),
        (Halts.SOME, "alert", "Some work is not flowing"),
    ):
        if reasons := [line.headline for line in look.lines if line.halts == halts]:
            return Verdict(tone, headline, " ".join(f"{each}." for each in reasons[:3]))
    busy, threads = sum(each.busy for each in look.workers), sum(each.threads for each in look.workers)
    crew = f"{counted(len(look.workers), 'worker', 'workers')}, {busy:,} of {threads:,} threads busy."
    if ready and busy >= threads:
        queued = counted(ready, "run is", "runs are")
        return Verdict("waiting", "Work is flowing, at full load", f"{crew} {queued} ready: add a worker if it lasts.")
    return Verdict("good", "Work is flowing", f"{crew} {counted(len(look.schedulers), 'scheduler', 'schedulers')}.")
