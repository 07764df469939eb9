"""Each workflow has a Celery queue of its own. A worker serves those of AGENTFLOW_QUEUES, or all that it has loaded."""

import os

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
