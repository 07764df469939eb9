"""A run's context: the messages that a model reads, each under its ordinal for good."""

import hashlib
import os
from collections.abc import Mapping
from uuid import UUID

from agentflow.engine.models import Message, Run
from agentflow.engine.statuses import Status
from agentflow.engine.transition import IllegalTransition, Transition, changing

DROPPABLE = (Status.WAITING, Status.PAUSED, Status.FAILED)
"""No worker holds such a run, with messages in its memory."""

_SALT_BYTES = 16


def read(run: Run, first: int = 1, last: int | None = None) -> dict[int, bytes]:
    """Each message encoded."""
    rows = run.messages.filter(ordinal__range=(first, run.message_count if last is None else last)).order_by("ordinal")
    # The key is asked for by row, since a context that has expired has neither.
    return {
        row.ordinal: run.keyring.context_cipher.decrypt(row.content_box, f"message {row.ordinal}")[_SALT_BYTES:]
        for row in rows
    }


def append(t: Transition, messages: Mapping[int, bytes]) -> None:
    """The next event commits to them by salted digests, so that they can expire and still be vouched for."""
    run, digests = t.run, {}
    for ordinal, message in messages.items():
        run.message_count, salted = ordinal, os.urandom(_SALT_BYTES) + message
        box = run.keyring.context_cipher.encrypt(salted, f"message {ordinal}")
        t.messages.append(Message(run=run, ordinal=ordinal, content_box=box))
        digests[str(ordinal)] = hashlib.sha256(salted).hexdigest()
    t.said += messages.values()
    if digests:
        t.stage_data(messages=digests)


def drop(run_id: UUID, actor: str) -> None:
    """Destroy the messages. The run goes on from its state and its ledger."""
    with changing(run_id) as t:
        if t.run.status not in DROPPABLE:
            raise IllegalTransition(f"This run is {t.run.status}. Only one that waits, is paused or failed will do.")
        if not t.run.messages.all().delete()[0]:
            raise IllegalTransition("This run has no messages to drop.")
        t.append("context.dropped", actor=actor)
