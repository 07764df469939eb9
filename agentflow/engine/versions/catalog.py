"""The code that this process can run: the loaded workflows, and for each the built-in one that rolls its runs back."""

from typing import Any

from agentflow.engine.repairs import rollback
from agentflow.engine.worker import queues
from agentflow.workflow.actions import actions
from agentflow.workflow.definition import Workflow, workflows
from agentflow.workflow.migrations import Route


def find(name: str, version: int) -> Workflow[Any] | None:
    if name.endswith(rollback.SUFFIX):
        return rollback.workflow if name.removesuffix(rollback.SUFFIX) in workflows.newest() else None
    return workflows.get(name, version)


def route(name: str, version: int) -> tuple[Workflow[Any], Route] | None:
    """The workflow that carries on a run of this version: the same, or else the newest with a migration from it."""
    if same := find(name, version):
        return same, Route()
    for identity in sorted(workflows.entries, reverse=True):
        workflow = workflows.entries[identity]
        if workflow.name == name and (found := workflow.route_from(version)):
            return workflow, found
    return None


def served_names() -> list[str]:
    return [name + ending for name in queues.served() for ending in ("", rollback.SUFFIX)]


def known_workflows() -> list[str]:
    """Those whose queues this process serves."""
    served = queues.served()
    rollbacks = [f"{name}{rollback.SUFFIX}:{rollback.workflow.version}" for name in served]
    return [f"{name}:{version}" for name, version in workflows.entries if name in served] + rollbacks


def known_actions() -> list[str]:
    return [f"{name}:{version}" for name, version in actions.entries]
