"""What `incident` reads and does. Each action names the one credential that it needs."""

from typing import Any
from urllib.parse import urlencode

from agentflow import NotDone, action, credential

from ..sandbox import client as sandbox
from ..sandbox.deployments import Deployment
from ..sandbox.outcomes import saying_if_nothing_happened

CODE, DEPLOYMENTS, ROLLBACK = "sandbox_code", "sandbox_deployments", "sandbox_rollback"


def _get(path: str, secret: str, **query: str) -> Any:
    with saying_if_nothing_happened():
        return sandbox.call(f"{path}?{urlencode(query)}", token=credential(secret))


@action(read_only=True, credentials=[CODE])
def read_logs(app: str) -> str:
    """The application's latest log."""
    return str(_get("/code/logs", CODE, app=app))


@action(read_only=True, credentials=[CODE])
def git_log(app: str) -> str:
    """Its commits, newest first."""
    return str(_get("/code/commits", CODE, app=app))


@action(read_only=True, credentials=[CODE])
def git_blame(app: str, file: str) -> str:
    """Each line of a file, with the commit that last changed it."""
    return str(_get("/code/blame", CODE, app=app, file=file))


@action(read_only=True, credentials=[CODE])
def git_show(app: str, commit: str) -> str:
    """A commit's message and diff."""
    return str(_get("/code/commit", CODE, app=app, commit=commit))


@action(read_only=True, credentials=[DEPLOYMENTS])
def list_deployments(app: str) -> list[Deployment]:
    """The application's deployments, oldest first. The last is live."""
    return [Deployment.model_validate(each) for each in _get("/deployments", DEPLOYMENTS, app=app)]


def is_still_live(app: str, live: int) -> bool:
    if (now := _get("/deployments", DEPLOYMENTS, app=app)[-1]["number"]) != live:
        raise NotDone(f"Deployment {now} has landed since deployment {live} was assessed.")
    return True


@action(idempotent=True, credentials=[DEPLOYMENTS, ROLLBACK], precondition=is_still_live)
def roll_back_deployment(app: str, live: int, target: int, *, idempotency_key: str) -> int:
    order = {"app": app, "live": live, "target": target}
    with saying_if_nothing_happened():
        return int(sandbox.call("/rollbacks", order, idempotency_key, token=credential(ROLLBACK))["number"])
