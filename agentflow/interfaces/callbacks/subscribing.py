"""Noting who is to be told, and that there is something to tell."""

import base64
import binascii
import uuid
from typing import Any

from agentflow.engine.models import Run
from agentflow.interfaces.callbacks import allowing
from agentflow.interfaces.callbacks.models import Callback
from agentflow.workflow.errors import InvalidInput
from approvals.models import Obligation
from audit import clock
from audit.trails import Trail

MOST_FOR_A_RUN = 10


def require_allowed(url: str, field: str) -> str:
    try:
        if allowing.entry_for(url) is None:
            raise ValueError(allowing.NOT_ALLOWED)
    except ValueError as error:
        raise InvalidInput({field: str(error)}) from None
    return url


def webhook(url: str, secret: str) -> dict[str, Any]:
    try:
        size = len(base64.b64decode(secret.removeprefix("whsec_"), validate=True))
    except (binascii.Error, ValueError):
        size = 0
    if not 24 <= size <= 64:
        raise InvalidInput({"callback.secret": "Must be whsec_ and then 24 to 64 random bytes in base64"})
    return {"url": require_allowed(url, "callback.url"), "secret": secret}


def to_obligation(obligation: Obligation, target: dict[str, Any]) -> None:
    """In the transaction that opened it, or that found and locked it. It takes the place of any earlier one."""
    Callback.objects.filter(obligation=obligation).delete()
    callback = Callback(obligation=obligation, due_at=obligation.settled_at and clock.now())
    callback.aim(obligation, target)
    callback.save(force_insert=True)


def to_run(run: Run, target: dict[str, Any]) -> None:
    """`target` has an `id`, and takes the place of any with the same."""
    callback = Callback(id=id_of(run, target["id"]), run=run, seen=0)
    if Callback.objects.filter(run=run).exclude(id=callback.id).count() >= MOST_FOR_A_RUN:
        raise InvalidInput({"id": f"A task can have up to {MOST_FOR_A_RUN} push configurations"})
    callback.aim(run, target)
    callback.save()


def id_of(run: Run, name: str) -> uuid.UUID:
    return uuid.uuid5(run.id, name)


def on_happening(trail: Trail[Any], obligation: Obligation, what: str, **_: Any) -> None:
    if what == "settled" and not obligation.owner_kind:
        Callback.objects.filter(obligation=obligation).update(due_at=trail.now)
