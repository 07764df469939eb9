"""The lists behind the figures. They show no more than an operator sees on runs' pages, and never a payload."""

from datetime import UTC, datetime, timedelta
from typing import Any

from django import forms
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.console.trends import filters, wording
from agentflow.engine.costs import spending
from agentflow.engine.models import CostOutcome, Run
from agentflow.figures import bins, counted, periods, reading, upkeep
from agentflow.figures.periods import Period
from approvals import access
from audit import clock
from audit.access import account_of
from audit.pages import paging

_REQUESTS = {"waiting": "Waiting", "decided": "Decided by people", **wording.OUTCOMES}
_CALLS = {
    "": ("Calls", Q()),
    "used": ("Calls that were put to use", Q(outcome=CostOutcome.DONE)),
    "wasted": ("Calls lost to retries", ~Q(outcome=CostOutcome.DONE)),
    "unknown": ("Calls of unknown cost", Q(usd=None)),
}


class RowFilters(paging.Filters):
    """The period is widened to whole spans, as a chart's is."""

    since = forms.DateTimeField(label="From", validators=[filters.require_a_likely_year])
    until = forms.DateTimeField(label="Until", validators=[filters.require_a_likely_year])
    workflow = forms.CharField(max_length=200)

    def clean(self) -> None:
        now = clock.now()
        until = self.cleaned_data.get("until") or now
        since = self.cleaned_data.get("since") or until - periods.DAY
        if until <= since:
            self.add_error("since", "The period ends before it begins.")
        elif until - since > filters.LONGEST:
            self.add_error("since", "A period can be a year long at most.")
        else:
            self.scope = reading.Scope(Period.around(since, until, now), self.cleaned_data.get("workflow", ""))


class EventFilters(RowFilters):
    what = forms.MultipleChoiceField(choices=wording.HAPPENINGS)
    before = forms.IntegerField()


class TimingFilters(RowFilters):
    what = forms.ChoiceField(choices=wording.TIMINGS)
    step = forms.CharField(max_length=200, strip=False)


class RequestFilters(RowFilters):
    what = forms.ChoiceField(choices=_REQUESTS)
    groups = forms.CharField(strip=False)
    age = forms.ChoiceField(choices=wording.AGES)
    before = forms.UUIDField()


class CallFilters(RowFilters):
    what = forms.ChoiceField(choices={name: label for name, (label, _) in _CALLS.items()})
    source = forms.CharField(max_length=200, strip=False)
    before = forms.IntegerField()


@require_safe
def events(request: HttpRequest) -> HttpResponse:
    account_of(request, "engine.operate_runs")
    if not (form := EventFilters(request.GET)).is_valid():
        return _show(request, "events", form)
    happenings = form.cleaned_data["what"] or list(wording.HAPPENINGS)
    found = form.scope.events(*happenings).defer("payload")
    if before := form.cleaned_data["before"]:
        found = found.filter(id__lt=before)
    page, total = paging.newest(found.order_by("-id")), form.scope.whole("runs").total()
    runs = Run.objects.only("title", "workflow", "status", "stand").in_bulk([each.trail for each in page.rows])
    return _show(
        request,
        "events",
        form,
        heading=", ".join(wording.HAPPENINGS[each].lower() for each in happenings).capitalize(),
        count=sum(total[each] for each in set(happenings)),
        page=page,
        rows=[(each, runs[each.trail]) for each in page.rows],
    )


@require_safe
def timings(request: HttpRequest) -> HttpResponse:
    account_of(request, "engine.operate_runs")
    if not (form := TimingFilters(request.GET)).is_valid():
        return _show(request, "timings", form)
    measure, step = form.cleaned_data["what"] or "step", form.cleaned_data["step"]
    counts, slowest = form.scope.part(measure, step).total(), form.scope.slowest(measure, step)
    runs = {str(each.id): each for each in Run.objects.only("title", "workflow").filter(id__in=[t[1] for t in slowest])}
    return _show(
        request,
        "timings",
        form,
        heading=wording.TIMINGS[measure] + (f" at {step}" if step else ""),
        count=counts.total(),
        percentiles=[(each, wording.duration(bins.percentile(counts, each))) for each in (50, 75, 90, 95, 99)],
        rows=[
            (runs[run], at_step, datetime.fromtimestamp(at, UTC), wording.duration(seconds))
            for seconds, run, at_step, at in slowest
            # A worker may report on a run that a restored database has forgotten.
            if run in runs
        ],
    )


@require_safe
def requests(request: HttpRequest) -> HttpResponse:
    account = account_of(request, "engine.operate_runs")
    if not (form := RequestFilters(request.GET)).is_valid():
        return _show(request, "requests", form)
    what, groups, age, before = (form.cleaned_data[name] for name in ("what", "groups", "age", "before"))
    found: Any
    if is_waiting := what in ("", "waiting"):
        found = form.scope.narrow(counted.backlog()).filter(**{"age": age} if age else {})
    elif what == "decided":
        found = form.scope.narrow(counted.decided(), "settled_at")
    else:
        found, groups = form.scope.narrow(counted.ended_approvals(), "settled_at").filter(outcome=what), ""
    found = found.filter(groups=groups) if groups else found
    page = _newest(found.defer("request_box"), "created_at" if is_waiting else "settled_at", before)
    visible = set(
        access.visible_to(account).filter(id__in=[each.id for each in page.rows]).values_list("id", flat=True)
    )
    said = [
        _REQUESTS[what or "waiting"],
        groups and wording.groups(groups),
        wording.AGES.get(age) if is_waiting else None,
    ]
    return _show(
        request,
        "requests",
        form,
        heading=" · ".join(filter(None, said)),
        is_now=is_waiting,
        page=page,
        rows=[
            (each, each.id in visible, _took(each.settled_at and each.settled_at - each.created_at))
            for each in page.rows
        ],
    )


@require_safe
def calls(request: HttpRequest) -> HttpResponse:
    account_of(request, "engine.operate_runs")
    if not (form := CallFilters(request.GET)).is_valid():
        return _show(request, "calls", form)
    (heading, condition), source = _CALLS[form.cleaned_data["what"]], form.cleaned_data["source"]
    found = form.scope.narrow(counted.costs(), "at").filter(condition, **{"source": source} if source else {})
    page = _newest(found, "at", form.cleaned_data["before"])
    runs = Run.objects.only("title").in_bulk([each.run_id for each in page.rows])
    return _show(
        request,
        "calls",
        form,
        heading=f"{heading} · {source}" if source else heading,
        page=page,
        rows=[
            (each, runs[each.run_id], "unknown" if each.usd is None else spending.in_dollars(each.usd))
            for each in page.rows
        ],
    )


def _took(length: timedelta | None) -> str:
    return "" if length is None else wording.duration(length.total_seconds())


def _newest(rows: QuerySet[Any], column: str, before: object) -> paging.Page[Any]:
    if before and (last := rows.model.objects.filter(id=before).values_list(column, flat=True).first()):
        rows = rows.filter(**{f"{column}__lte": last}).exclude(**{column: last, "id__gte": before})
    return paging.newest(rows.order_by(f"-{column}", "-id"))


def _show(request: HttpRequest, name: str, form: RowFilters, **context: Any) -> HttpResponse:
    shared = {"form": form, "topic": upkeep.TOPIC, "heading": name.capitalize()}
    return render(request, f"console/trends/{name}.html", shared | context)
