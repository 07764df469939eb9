"""How a search of the history finds the events of runs and effects."""

from typing import Any

from django.db.models import QuerySet

from agentflow.engine.models import Effect, Run
from agentflow.engine.statuses import EffectStatus, Status
from audit import searching

_ENDS_OF_CALLS = [each for each in EffectStatus if each not in (EffectStatus.INTENDED, EffectStatus.STARTED)]
_ENDS_OF_RUNS = [Status.COMPLETED, Status.FAILED, Status.CANCELLED]


def register() -> None:
    runs = Run.objects.values("id")
    searching.register("action", lambda name: [Effect.objects.filter(action__iexact=name).values("id")])
    searching.register("workflow", lambda name: [runs.filter(workflow__iexact=name)])
    searching.register_outcomes("call", "ref", _with_requests, [(each, each.label) for each in _ENDS_OF_CALLS])
    ends = [(each, each.label) for each in _ENDS_OF_RUNS]
    searching.register_outcomes("run", "trail", lambda status: [runs.filter(status=status)], ends)


def _with_requests(status: str) -> list[QuerySet[Any, Any]]:
    """So that a person and an outcome together find who approved the calls that ended so."""
    effects = Effect.objects.filter(status=status)
    return [effects.values(column) for column in ("id", "approval_id", "doubt_id")]
