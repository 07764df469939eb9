"""What a running step or action may reach of its run: its files, its context, its ledger and its memory."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, TypeVar
from uuid import UUID

from agentflow.engine import contexts, lineage
from agentflow.engine.calls import writes
from agentflow.engine.costs import spending
from agentflow.engine.models import Run
from agentflow.engine.transition import Transition
from agentflow.engine.worker.holding import Hold
from agentflow.memory.lent import LentMemory
from agentflow.workflow import redacting
from agentflow.workflow.context import Write
from agentflow.workflow.costs import Charge
from agentflow.workflow.errors import DefinitionError
from agentflow.workflow.recollection import Origin
from audit import attachments, codec

T = TypeVar("T")


@dataclass
class Known:
    """What a worker has read of a run since it claimed it, and need not read again."""

    messages: dict[int, Any] = field(default_factory=dict)
    """None for one that has been dropped."""
    writes: dict[tuple[UUID, str], Write] = field(default_factory=dict)


class RunScope:
    """Lent to one step, or to one attempt at a call."""

    def __init__(self, hold: Hold, known: Known, *, in_step: bool) -> None:
        self.in_step = in_step
        self.credentials: Mapping[str, str] = {}
        self._run, self._persist = hold.run, hold.persist
        self._undoes = hold.effect.undoes_id if hold.effect and not in_step else None
        self._count = hold.run.message_count
        self._known = known
        self.charges: list[Charge] | None = None
        """A list only during an attempt at a call."""
        self._added: dict[int, bytes] = {}
        self._writes: list[Write] | None = None

    @property
    def message_count(self) -> int:
        return self._count + len(self._added)

    def is_child(self) -> bool:
        run = self._run
        return bool(run.parent_id or (run.forked_from_id and self._query(lambda: lineage.original(run)).parent_id))

    def read_file(self, file_id: UUID, sha256: str) -> bytes:
        return self._query(lambda: attachments.read(self._run.keyring, file_id, sha256))

    def add_charge(self, charge: Charge) -> None:
        if self.charges is None:
            raise DefinitionError("Only an action can report a cost: not a step, a precondition or a reconcile.")
        self.charges.append(replace(charge, model=redacting.from_text(charge.model)))

    def spent(self) -> Decimal | None:
        total = self._query(lambda: spending.total(spending.of_family(self._run)))
        return None if total.unknown_calls else total.usd

    def messages(self, first: int = 1, last: int | None = None) -> Mapping[int, Any]:
        known, end = self._known.messages, self.message_count
        wanted = range(max(first, 1), (end if last is None else min(last, end)) + 1)
        if unread := [each for each in wanted if each <= self._count and each not in known]:
            stored = self._query(lambda: contexts.read(self._run, unread[0], unread[-1]))
            known |= {each: codec.decode(stored[each]) if each in stored else None for each in unread}
        found = {each: known[each] if each <= self._count else codec.decode(self._added[each]) for each in wanted}
        return {ordinal: message for ordinal, message in found.items() if message is not None}

    def add_message(self, message: object) -> int:
        ordinal = self.message_count + 1
        self._added[ordinal] = codec.encode(message)
        return ordinal

    def writes(self) -> Sequence[Write]:
        if self._writes is None:
            self._writes = self._query(lambda: writes.read(self._run, self._known.writes))
        return self._writes

    @property
    def workflow(self) -> str:
        if (undone := self._undoes) is None:
            return self._run.workflow
        return self._query(lambda: lineage.maker_of(undone)).workflow

    @property
    def labels(self) -> Mapping[str, str]:
        return dict(self._run.labels)

    @property
    def long_term(self) -> LentMemory:
        return LentMemory(self._query, Origin(self._run.id, self._run.workflow))

    def calls_made(self, action: str) -> Sequence[Mapping[str, Any]]:
        return self._query(lambda: [codec.decode(each) for each in lineage.calls_made(self._run, action)])

    def store_messages(self, t: Transition) -> None:
        contexts.append(t, self._added)

    def remember_messages(self, committed: Run) -> None:
        """Spare the next step reading back what this one wrote."""
        if committed.message_count == self.message_count:
            self._known.messages |= {ordinal: codec.decode(each) for ordinal, each in self._added.items()}

    def _query(self, read: Callable[[], T]) -> T:
        """Read, waiting out a lost database, and hand the connection back before the author's code goes on."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            return self._persist(read)
        # Django refuses queries on a thread that runs an event loop.
        with ThreadPoolExecutor(1) as beside:
            return beside.submit(self._persist, read).result()
