"""One click on from the dashboard: the runs, calls or requests that a line counts."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import F, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import render
from django.urls import reverse
from django.views.decorators.http import require_safe

from agentflow.attention import approved, failures, lines, requests, standing
from agentflow.attention.line import OPERATE, Kind, Line, workflow_name
from agentflow.attention.models import Failure
from agentflow.console.overview import showing
from agentflow.engine.models import Run
from approvals import access, staffing
from approvals.models import Obligation
from audit.access import Account, account_of
from audit.text import fits_column

_SHOWN = 100
_LISTED = (Kind.FAILED, Kind.NOT_RUN, Kind.NO_CODE, Kind.UNSERVED, Kind.UNDECIDABLE, Kind.OVERDUE)


@dataclass(frozen=True)
class Row:
    title: str
    address: str
    about: str
    when: str
    at: datetime | None
    error: str = ""


@require_safe
def listing(request: HttpRequest, kind: str) -> HttpResponse:
    account, which = account_of(request, OPERATE), request.GET.get("which", "")
    if kind not in _LISTED or not fits_column(which):
        raise Http404
    look = lines.look([f"{kind}:{which}"])
    context: dict[str, Any] = {"now": look.now}
    if kind == Kind.FAILED and not which:
        found = list(failures.lines(most=_SHOWN))
    else:
        found = [line for line in look.lines if (line.kind, line.which) == (kind, which)]
        context["rows"] = rows = _rows(found[0], account, look.now) if found else []
        context["more"] = found and found[0].count > len(rows)
    return render(request, "console/attention.html", context | {"lines": showing.for_reader(found, account)})


def _rows(line: Line, account: Account, now: datetime) -> list[Row]:
    if line.kind == Kind.FAILED:
        newest = Failure.objects.filter(group=line.which).order_by("-id").values("run")[:_SHOWN]
        failed = Run.objects.filter(id__in=newest).select_related("keyring").defer("state_box")
        return [_of_run(run, "Failed", failures.error_of(run)) for run in failed.order_by("-updated_at")]
    if line.kind == Kind.NOT_RUN:
        calls = approved.waiting().filter(why=line.which).order_by(F("lapses_at").asc(nulls_last=True))
        return [
            Row(title, reverse("run", args=[run]), action, _lapsing(lapses_at, now), lapses_at)
            for title, run, action, lapses_at in calls.values_list("run__title", "run", "action", "lapses_at")[:_SHOWN]
        ]
    if line.kind == Kind.UNDECIDABLE:
        return _of_requests(staffing.flagged().order_by("deadline"), "Expires", account)
    if line.kind == Kind.OVERDUE:
        return _of_requests(requests.unseen_overdue(now).order_by("-deadline"), "Was due", account)
    runs = standing.runs_of(line.which).defer("state_box")[:_SHOWN]
    return [_of_run(run, f"{run.status.capitalize()}, last changed") for run in runs]


def _lapsing(lapses_at: datetime | None, now: datetime) -> str:
    return "The approval lapsed" if lapses_at and lapses_at <= now else "The approval lapses"


def _of_run(run: Run, when: str, error: str = "") -> Row:
    return Row(
        run.title, run.get_absolute_url(), f"{workflow_name(run.workflow)} at {run.step}", when, run.updated_at, error
    )


def _of_requests(listed: QuerySet[Obligation], when: str, account: Account) -> list[Row]:
    """An operator may know of a request that they may not open. They get its run, if it has one."""
    found = list(listed.defer("request_box")[:_SHOWN])
    visible = set(access.visible_to(account).filter(id__in=[each.id for each in found]).values_list("id", flat=True))

    def address(each: Obligation) -> str:
        if each.id in visible:
            return each.get_absolute_url()
        return reverse("run", args=[each.owner_id]) if each.owner_kind == Run.subject_kind else ""

    return [Row(each.title, address(each), f"With {each.addressees}", when, each.deadline) for each in found]
