"""Each workflow has a Celery queue of its own. A worker serves those of AGENTFLOW_QUEUES, or all that it has loaded."""

import os

from django.db.models import QuerySet

from agentflow.engine import presence
from agentflow.engine.models import Run
from agentflow.engine.statuses import Status
from agentflow.workflow.definition import workflows
from agentflow.workflow.errors import DefinitionError

VARIABLE = "AGENTFLOW_QUEUES"


def chosen() -> list[str]:
    return sorted(set(os.environ.get(VARIABLE, "").strip("\"' ").replace(",", " ").split()))


def served() -> list[str]:
    """Call it once the workflows are loaded. Raises `DefinitionError`, naming the variable."""
    loaded = list(workflows.newest())
    if unknown := [name for name in chosen() if name not in loaded]:
        raise DefinitionError(
            f"{VARIABLE} names {unknown[0]!r}, which is not a loaded workflow. Loaded: {', '.join(loaded) or 'none'}."
        )
    return chosen() or loaded


def attended() -> set[str]:
    """The workflows that some live worker serves."""
    loaded = presence.live(presence.WORKER).values_list("workflows", flat=True)
    return {each.rpartition(":")[0] for versions in loaded for each in versions}


def unserved() -> QuerySet[Run]:
    return Run.objects.filter(status=Status.READY).exclude(workflow__in=attended())
