"""Finding runs and requests by what an auditor has at hand: an id, an address, a key, or words of a title."""

from typing import Any

from django.db.models import Q, QuerySet
from django.db.models.functions import Coalesce

from agentflow.engine.models import Run
from approvals.models import Obligation
from audit.pages import paging


def exactly(typed: str) -> list[Run | Obligation]:
    """By id, address or key. Only a few, if that names many."""
    found: dict[object, Run | Obligation] = {run.id: run for run in Run.objects.filter(key=typed)[:2]}
    if ids := paging.id_in(typed):
        for model in (Run, Obligation):
            found |= {each.id: each for each in model._default_manager.filter(id__range=ids)[:2]}
    return list(found.values())


def trails(typed: str) -> list[QuerySet[Any, Any]]:
    """For the history's search, which also takes words of a title."""
    ids = paging.id_in(typed)
    named = Q(*(Q(title__icontains=word) for word in typed.split())) | (Q(id__range=ids) if ids else Q())
    return [
        Run.objects.filter(named | Q(key=typed)).values("id"),
        Obligation.objects.filter(named).values_list(Coalesce("owner_id", "id")),
    ]
