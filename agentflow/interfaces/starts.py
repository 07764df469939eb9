"""Starting a run for an account, the same by the HTTP API, MCP and A2A."""

from collections.abc import Callable
from typing import Any

from pydantic import Field

from agentflow.accounts.models import Account
from agentflow.engine import access, starting
from agentflow.engine.models import Run
from agentflow.interfaces.problems import Problem, invalid
from agentflow.interfaces.rest.wire import Fields
from agentflow.workflow.definition import Workflow
from agentflow.workflow.errors import InvalidInput

KEY_IS_TAKEN = "This key is taken in this workflow. Choose another."


class StartIn(Fields):
    """What to start."""

    workflow: str
    input: dict[str, Any] = Field(default_factory=dict, description="Fits the workflow's `input_schema`.")
    key: str | None = Field(None, description="Unique in the workflow: starting again gives the same run.")
    requested_by: str | None = Field(None, description="The name or address of who asked. They cannot approve.")
    labels: dict[str, str] | None = None


def require_starter(account: Account) -> None:
    if not access.may_start(account):
        raise Problem(403, "Starting a run takes the operator or the agent role.")


def prepare(account: Account, body: StartIn) -> Callable[[], tuple[Run, bool]]:
    """Runs the author's validators, and gives what starts the run, which may be called inside a transaction."""
    require_starter(account)
    workflow = starting.find_workflow(body.workflow)
    beginning, names = _beginning(workflow, body.input), body.model_dump(include={"key", "requested_by", "labels"})

    def begin() -> tuple[Run, bool]:
        run, is_new = starting.start(workflow, beginning, started_by=account.username, behind=account.behind, **names)
        if not is_new and access.find(account, run.id) is None:
            raise Problem(409, KEY_IS_TAKEN)
        return run, is_new

    return begin


def _beginning(workflow: Workflow[Any], given: object) -> starting.Beginning:
    """Runs the author's validators, before any transaction is open."""
    try:
        return starting.prepare(workflow, given)
    except InvalidInput as error:
        raise invalid({f"input.{field}" if field else "input": why for field, why in error.problems.items()}) from None
