"""What a running step or action may reach of its run: its files and its context."""

import asyncio
import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from uuid import UUID

from django.db import connection

from agentflow.engine.models import Message, Run
from agentflow.engine.transition import Transition
from audit import attachments, codec

T = TypeVar("T")
_SALT_BYTES = 16


def read_messages(run: Run, after: int = 0) -> list[bytes]:
    """The run's context, each message encoded."""
    rows = run.messages.filter(ordinal__range=(after + 1, run.message_count)).order_by("ordinal")
    cipher = run.keyring.context_cipher
    return [cipher.decrypt(row.content_box, f"message {row.ordinal}")[_SALT_BYTES:] for row in rows]


class RunScope:
    """Lent to one step, or to one attempt at a call. `known` is the context that this worker has read so far."""

    def __init__(self, run: Run, known: list[bytes], *, in_step: bool) -> None:
        self.in_step = in_step
        self._run = run
        self._count = run.message_count
        self._known = known
        self._added: list[bytes] = []

    def read_file(self, file_id: UUID, sha256: str) -> bytes:
        return _query(lambda: attachments.read(self._run.keyring, file_id, sha256))

    def messages(self) -> Sequence[Any]:
        if len(self._known) < self._count:
            self._known += _query(lambda: read_messages(self._run, len(self._known)))
        return [codec.decode(message) for message in self._known + self._added]

    def add_message(self, message: object) -> None:
        self._added.append(codec.encode(message))

    def store_messages(self, t: Transition) -> None:
        """The next event commits to them by salted digests, so that they can expire and still be vouched for."""
        if not self._added:
            return
        run, digests = t.run, {}
        for message in self._added:
            run.message_count += 1
            salted = os.urandom(_SALT_BYTES) + message
            box = run.keyring.context_cipher.encrypt(salted, f"message {run.message_count}")
            t.messages.append(Message(run=run, ordinal=run.message_count, content_box=box))
            digests[str(run.message_count)] = hashlib.sha256(salted).hexdigest()
        t.stage_data(messages=digests)

    def remember_messages(self, committed: Run) -> None:
        """Spare the next step reading back what this one wrote."""
        if len(self._known) == self._count and committed.message_count == self._count + len(self._added):
            self._known += self._added


def _query(read: Callable[[], T]) -> T:
    """Read, and hand the connection back before the author's code goes on."""

    def read_and_release() -> T:
        try:
            return read()
        finally:
            connection.close()

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return read_and_release()
    # Django refuses queries on a thread that runs an event loop.
    with ThreadPoolExecutor(1) as beside:
        return beside.submit(read_and_release).result()
