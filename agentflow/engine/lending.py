"""What a running step or action may reach of its run: its files and its context."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from uuid import UUID

from agentflow.engine.holding import Hold
from agentflow.engine.models import Message, Run
from agentflow.engine.transition import Transition
from agentflow.workflow.costs import Charge
from agentflow.workflow.errors import DefinitionError
from audit import attachments, codec

T = TypeVar("T")
_SALT_BYTES = 16


def read_messages(run: Run, after: int = 0, upto: int | None = None) -> list[bytes]:
    """The run's context, each message encoded."""
    rows = run.messages.filter(ordinal__range=(after + 1, run.message_count if upto is None else upto)).order_by(
        "ordinal"
    )
    cipher = run.keyring.context_cipher
    return [cipher.decrypt(row.content_box, f"message {row.ordinal}")[_SALT_BYTES:] for row in rows]


def append_messages(t: Transition, messages: Sequence[bytes]) -> None:
    """The next event commits to them by salted digests, so that they can expire and still be vouched for."""
    run, digests = t.run, {}
    for message in messages:
        run.message_count += 1
        salted = os.urandom(_SALT_BYTES) + message
        box = run.keyring.context_cipher.encrypt(salted, f"message {run.message_count}")
        t.messages.append(Message(run=run, ordinal=run.message_count, content_box=box))
        digests[str(run.message_count)] = hashlib.sha256(salted).hexdigest()
    if digests:
        t.stage_data(messages=digests)


class RunScope:
    """Lent to one step, or to one attempt at a call. `known` is the context that this worker has read so far."""

    def __init__(self, hold: Hold, known: list[bytes], *, in_step: bool) -> None:
        self.in_step = in_step
        self._run, self._persist = hold.run, hold.persist
        self._count = hold.run.message_count
        self._known = known
        self._added: list[bytes] = []
        self.charges: list[Charge] | None = None
        """A list only during an attempt at a call."""

    def read_file(self, file_id: UUID, sha256: str) -> bytes:
        return self._query(lambda: attachments.read(self._run.keyring, file_id, sha256))

    def add_charge(self, charge: Charge) -> None:
        if self.charges is None:
            raise DefinitionError("Only an action can report a cost: not a step, a precondition or a reconcile.")
        self.charges.append(charge)

    def messages(self) -> Sequence[Any]:
        if len(self._known) < self._count:
            self._known += self._query(lambda: read_messages(self._run, len(self._known)))
        return [codec.decode(message) for message in self._known + self._added]

    def add_message(self, message: object) -> None:
        self._added.append(codec.encode(message))

    def store_messages(self, t: Transition) -> None:
        append_messages(t, self._added)

    def remember_messages(self, committed: Run) -> None:
        """Spare the next step reading back what this one wrote."""
        if len(self._known) == self._count and committed.message_count == self._count + len(self._added):
            self._known += self._added

    def _query(self, read: Callable[[], T]) -> T:
        """Read, waiting out a lost database, and hand the connection back before the author's code goes on."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self._persist(read)
        # Django refuses queries on a thread that runs an event loop.
        with ThreadPoolExecutor(1) as beside:
            return beside.submit(self._persist, read).result()
