"""What runs have cost: the page of sums, and the part of a run's page."""

from datetime import timedelta
from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.db.models import F, Func, QuerySet, TextField, Value
from django.db.models.functions import Coalesce, NullIf
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from agentflow.engine import access
from agentflow.engine.costs import budgets, spending
from agentflow.engine.models import Cost, Run
from agentflow.engine.starting import MAX_NAME
from audit import clock
from audit.access import account_of
from audit.clock import Now
from audit.pages import paging

_SHOWN = 100
_MODEL_OR_ACTION = Coalesce(NullIf("model", Value(""), output_field=TextField()), "action")
_PERIODS = [
    ("", "Last 30 days"),
    ("1", "Last 24 hours"),
    ("7", "Last 7 days"),
    ("365", "Last year"),
    ("all", "All time"),
]


class CostFilters(paging.Filters):
    days = forms.ChoiceField(label="Period", choices=_PERIODS)
    label = forms.CharField(label="By label", max_length=MAX_NAME, widget=forms.Select, strip=False)

    def apply(self, costs: QuerySet[Cost]) -> QuerySet[Cost]:
        if not self.is_valid():
            return costs.none()
        days = self.cleaned_data["days"] or "30"
        return costs if days == "all" else costs.filter(at__gt=Now() - timedelta(days=int(days)))


@require_safe
def costs(request: HttpRequest) -> HttpResponse:
    if not access.sees_all(account_of(request)):
        raise PermissionDenied
    filters = CostFilters(request.GET)
    chosen = filters.apply(Cost.objects.all())
    names = _label_names(chosen)
    label = filters.cleaned_data.get("label") or next(iter(names), None)
    filters.fields["label"].widget = forms.Select(choices=[(name, name) for name in names] or [("", "No labels")])
    groups = [("Workflow", F("run__workflow")), ("Model or action", _MODEL_OR_ACTION)]
    if label is not None:
        text = Func("run__labels", Value(label), function="jsonb_extract_path_text", output_field=TextField())
        groups.insert(0, (label, text))
    context = {
        "filters": filters,
        "total": spending.total(chosen),
        "wasted": spending.total(spending.wasted(chosen)),
        "groups": [(name, list(spending.totals_by(chosen, what, _SHOWN).items())) for name, what in groups],
        "most": _SHOWN,
    }
    return render(request, "console/costs.html", context)


def of_run(run: Run) -> dict[str, Any] | None:
    family = spending.of_family(run)
    if not (total := spending.total(family)).calls:
        return None
    saved, interruptions = spending.saved_by_resuming(family)
    newest = list(run.costs.order_by("-id")[:_SHOWN])
    own = spending.total(run.costs.all()) if run.child_count else total
    return {
        "total": total,
        "own": own,
        "children": spending.total(family.exclude(run_id=run.id)) if run.child_count else None,
        "wasted": spending.total(spending.wasted(family)),
        "saved": saved,
        "interruptions": interruptions,
        "budgets": budgets.standing(run, clock.now()),
        "lines": [(each, "unknown" if each.usd is None else spending.in_dollars(each.usd)) for each in newest[::-1]],
    }


def _label_names(costs: QuerySet[Cost]) -> list[str]:
    name = Func("labels", function="jsonb_object_keys", output_field=TextField())
    runs = Run.objects.filter(id__in=costs.values("run_id"))
    return list(runs.annotate(name=name).order_by("name").values_list("name", flat=True).distinct()[:_SHOWN])
