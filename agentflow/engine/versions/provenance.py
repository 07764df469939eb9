"""Which code made a request or a call. It rides on events that are written anyway, and so costs no statement."""

from agentflow.engine.models import Run
from agentflow.workflow.actions import Action, actions
from agentflow.workflow.definition import workflows
from audit import release


def of_request(run: Run) -> dict[str, str]:
    """The file of the step that asks, or else the one that defines the agent."""
    workflow = workflows.get(run.workflow, run.version)
    step = workflow.steps.get(run.step) if workflow else None
    return release.running() | dict((step and step.source) or workflows.source(run.workflow, run.version))


def of_call(action: Action) -> dict[str, str]:
    return release.running() | actions.source(action.name, action.version)
