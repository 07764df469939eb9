"""What `incident` reads and does. Each action names the one credential that it needs."""

from agentflow import NotDone, action, credential

from .. import systems
from ..sandbox.deployments import Deployment

CODE, DEPLOYMENTS, ROLLBACK = "sandbox_code", "sandbox_deployments", "sandbox_rollback"


@action(read_only=True, credentials=[CODE])
def read_logs(app: str) -> str:
    """The application's latest log."""
    return str(systems.get("/code/logs", {"app": app}, token=credential(CODE)))


@action(read_only=True, credentials=[CODE])
def git_log(app: str) -> str:
    """Its commits, newest first."""
    return str(systems.get("/code/commits", {"app": app}, token=credential(CODE)))


@action(read_only=True, credentials=[CODE])
def git_blame(app: str, file: str) -> str:
    """Each line of a file, with the commit that last changed it."""
    return str(systems.get("/code/blame", {"app": app, "file": file}, token=credential(CODE)))


@action(read_only=True, credentials=[CODE])
def git_show(app: str, commit: str) -> str:
    """A commit's message and diff."""
    return str(systems.get("/code/commit", {"app": app, "commit": commit}, token=credential(CODE)))


@action(read_only=True, credentials=[DEPLOYMENTS])
def list_deployments(app: str) -> list[Deployment]:
    """The application's deployments, oldest first. The last is live."""
    listed = systems.get("/deployments", {"app": app}, token=credential(DEPLOYMENTS))
    return [Deployment.model_validate(each) for each in listed]


def is_still_live(app: str, live: int) -> bool:
    latest = systems.get("/deployments", {"app": app}, token=credential(DEPLOYMENTS))[-1]["number"]
    if latest != live:
        raise NotDone(f"Deployment {latest} has landed since deployment {live} was assessed.")
    return True


@action(idempotent=True, credentials=[DEPLOYMENTS, ROLLBACK], precondition=is_still_live)
def roll_back_deployment(app: str, live: int, target: int, *, idempotency_key: str) -> int:
    order = {"app": app, "live": live, "target": target}
    return int(systems.post("/rollbacks", order, key=idempotency_key, token=credential(ROLLBACK))["number"])
