"""A run as an A2A task, in the protocol's JSON."""

from collections.abc import Mapping
from datetime import UTC
from typing import Any

from django.conf import settings
from django.db.models import Exists, OuterRef, QuerySet

from agentflow.accounts.models import Account
from agentflow.engine import access, lineage
from agentflow.engine.models import Run, Stand
from agentflow.engine.statuses import Status
from agentflow.interfaces import listening
from agentflow.interfaces.a2a.errors import TaskNotFound
from agentflow.interfaces.a2a.models import Received
from agentflow.interfaces.rest import naming
from audit import codec
from audit.text import storable

SUBMITTED, WORKING = "TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"
AUTH_REQUIRED, INPUT_REQUIRED = "TASK_STATE_AUTH_REQUIRED", "TASK_STATE_INPUT_REQUIRED"
ENDED: dict[str, str] = {
    Status.COMPLETED: "TASK_STATE_COMPLETED",
    Status.FAILED: "TASK_STATE_FAILED",
    Status.CANCELLED: "TASK_STATE_CANCELED",
}
LARGEST_EXACT = 2**53
"""Numbers in data parts are doubles."""

_FOR_PEOPLE = (Stand.APPROVAL, Stand.QUESTION, Stand.BUDGET, Stand.DOUBT, Stand.OPERATOR)
_OF_AN_AGENT = {"prompt", "output", "window"}


def of(account: Account) -> QuerySet[Run]:
    """Only its own, whatever else its roles let it see."""
    is_task = Exists(Received.objects.filter(run=OuterRef("id")))
    own = Run.objects.filter(is_task, started_by=account.username, erased_at=None)
    return own.select_related("keyring") if access.may_start(account) else own.none()


def find(account: Account, task_id: str) -> Run:
    if (run_id := naming.as_id(task_id)) is None or (run := of(account).filter(id=run_id).first()) is None:
        raise TaskNotFound("There is no such task.")
    return run


def state_of(run: Run) -> str:
    if run.status != Status.WAITING:
        return ENDED.get(run.status) or (SUBMITTED if run.seq == 1 else WORKING)
    if run.stand == Stand.CHILD:
        below = Run.objects.filter(id__in=lineage.with_descendants([run.id]), stand__in=_FOR_PEOPLE)
        return AUTH_REQUIRED if below.filter(status=Status.WAITING).exists() else WORKING
    return AUTH_REQUIRED if run.stand in _FOR_PEOPLE else INPUT_REQUIRED if run.stand == Stand.SIGNAL else WORKING


def describe(run: Run, *, history: int | None = None, artifacts: bool = True) -> dict[str, Any]:
    """`history` is how many of the caller's last messages it holds."""
    messages = [each.message for each in run.received.order_by("at")]
    ids = {"taskId": str(run.id), "contextId": messages[0]["contextId"]}
    shown = messages if history is None else messages[max(0, len(messages) - history) :]
    task = {
        "id": ids["taskId"],
        "contextId": ids["contextId"],
        "status": _status(run, ids),
        "history": [{**each, "parts": [_masked(run, part) for part in each["parts"]]} for each in shown],
        "artifacts": [_result(run)] if artifacts and run.status == Status.COMPLETED else [],
        "metadata": {"skill": run.workflow, "url": settings.AGENTFLOW_URL + run.get_absolute_url()},
    }
    carried: dict[str, Any] = _carried(codec.plain(task))
    return carried


def stands_for(task: Mapping[str, Any]) -> str:
    """Differs whenever the caller has something new to hear."""
    return f"{task['status']['state']} {task['status'].get('message', {}).get('messageId', '')}"


def _status(run: Run, ids: Mapping[str, str]) -> dict[str, Any]:
    state = state_of(run)
    status: dict[str, Any] = {"state": state, "timestamp": f"{run.updated_at.astimezone(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
    about, text, more = state.removeprefix("TASK_STATE_").lower(), listening.failure_of(run), {}
    if wanted := listening.wanted_by(run):
        about, more = str(wanted.since), {"metadata": {"signals": wanted.signals}}
        text = wanted.question or f"Send {' or '.join(wanted.signals)}."
    elif state == AUTH_REQUIRED:
        text = "This task waits for a person in agentflow. It goes on by itself, and no message can approve it."
    elif run.status == Status.PAUSED:
        text = "An operator has paused this task."
    if text:
        status["message"] = {
            "messageId": f"{run.id}-{about}",
            "role": "ROLE_AGENT",
            "parts": [{"text": text}],
            **ids,
            **more,
        }
    return status


def _result(run: Run) -> dict[str, Any]:
    """An agent's output, or a workflow's state with its note."""
    state, note = run.mask.hide_fields(run.read_state().value), run.mask.hide(run.ending.get("note"))
    result = state["output"] if state.keys() >= _OF_AN_AGENT else state
    parts = [{"text": result} if isinstance(result, str) else {"data": result, "mediaType": "application/json"}]
    return {"artifactId": "result", "name": "result", "parts": [*([{"text": note}] if note else []), *parts]}


def _masked(run: Run, part: dict[str, Any]) -> dict[str, Any]:
    return {name: run.mask.hide(item) if name in ("text", "data") else item for name, item in part.items()}


def _carried(value: Any) -> Any:
    """As protobuf can hold it."""
    if isinstance(value, dict):
        return {storable(name): _carried(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_carried(item) for item in value]
    if isinstance(value, int) and abs(value) >= LARGEST_EXACT:
        return str(value)
    return storable(value) if isinstance(value, str) else value
