"""Finding what an address names: a run by its id or its key, and an obligation by its id."""

from uuid import UUID

from django.db.models import QuerySet

from agentflow.engine.models import Run
from agentflow.interfaces.problems import Problem
from audit.text import fits_column


def as_id(name: str) -> UUID | None:
    try:
        return UUID(name)
    except ValueError:
        return None


def run_among(runs: QuerySet[Run], name: str, workflow: str | None) -> Run | None:
    """The id is tried first, so that no key can stand in front of another run."""
    if workflow is not None:
        runs = runs.filter(workflow=workflow)
    if (run_id := as_id(name)) and (run := runs.filter(id=run_id).first()):
        return run
    keyed = list(runs.filter(key=name).order_by("workflow")) if fits_column(name) else []
    if len(keyed) > 1:
        workflows = ", ".join(each.workflow for each in keyed)
        raise Problem(409, f"This key names a run in each of {workflows}. Add ?workflow=, or use the run's id.")
    return keyed[0] if keyed else None
