"""Long-term memory, as an author declares it: a namespace, who may use it, and the actions that do."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta
from typing import Annotated, Any
from uuid import UUID

from pydantic import Field

from agentflow.workflow import scope
from agentflow.workflow.actions import Action, action, actions
from agentflow.workflow.errors import DefinitionError, NotDone
from agentflow.workflow.recollection import Address, Changed, Recalled, Way
from agentflow.workflow.requirements import require_duration, require_name
from agentflow.workflow.undoing import Undo

MAX_TEXT, MAX_QUERY, MAX_LINKS, MAX_RECALLED = 8000, 1000, 20, 50
# Short enough for its actions' names to be tools' names.
_NAME = re.compile(r"[A-Za-z0-9_-]{1,40}")
# A deleted entry leaves its id behind, so a key is never forgotten.
_FOR_EVER = timedelta(days=36_500)


@dataclass
class Namespace:
    """A part of long-term memory. Only the workflows named in `readers` recall from it, and only `writers` change it.

    With `per`, each value of that label of a run has entries of its own. `keep_for` is the longest that one lasts.
    """

    name: str
    _: KW_ONLY
    readers: str | Sequence[str]
    writers: str | Sequence[str]
    per: str | None = None
    keep_for: timedelta | None = None
    by_meaning: bool = True
    description: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise DefinitionError(
                f"A namespace's name has up to 40 ASCII letters, digits, '_' and '-', unlike {self.name!r}."
            )
        self.readers, self.writers = _workflows(self.readers, "readers="), _workflows(self.writers, "writers=")
        if self.per is not None and not (isinstance(self.per, str) and self.per):
            raise DefinitionError(f"per= must name a label of the run, such as 'customer', not {self.per!r}.")
        if self.keep_for is not None:
            require_duration(self.keep_for, "keep_for=")
        self.recall = self._declare_recall()
        self.forget = self._declare_forget()
        self.remember = self._declare_remember()

    def _declare_recall(self) -> Action:
        def recall(
            query: Annotated[str, Field(min_length=1, max_length=MAX_QUERY)],
            by: Way = "text",
            limit: Annotated[int, Field(ge=1, le=MAX_RECALLED)] = 10,
        ) -> Recalled:
            """Search long-term memory, which outlasts this run. By "text" for the same words, by "meaning" for the
            same idea, or by "links", with an entry's id as the query."""
            lent = scope.require("Long-term memory")
            address = self._address(lent, self.readers, "read")
            if by == "meaning" and not self.by_meaning:
                raise NotDone(f"Recall by meaning is unavailable: it is off for {self.name!r}. Recall by text instead.")
            return lent.long_term.recall(address, query, by, limit)

        return self._declare(recall, read_only=True)

    def _declare_forget(self) -> Action:
        def forget(entry: UUID) -> Changed:
            """Delete an entry of long-term memory, for good."""
            lent = scope.require("Long-term memory")
            address = self._address(lent, self.writers, "write")
            lent.long_term.forget(address, entry)
            return Changed(namespace=str(address), entry=entry, status="forgotten")

        return self._declare(forget, idempotent=True, key_lifetime=_FOR_EVER)

    def _declare_remember(self) -> Action:
        def remember(
            text: Annotated[str, Field(max_length=MAX_TEXT, pattern=r"\S")],
            links: Annotated[tuple[UUID, ...], Field(max_length=MAX_LINKS)] = (),
            # Not `days`, which an agent may well have among its `choices`: remembering would then accept a value.
            expires_in_days: Annotated[float, Field(gt=0, le=_FOR_EVER.days)] | None = None,
            *,
            idempotency_key: str,
        ) -> Changed:
            """Write one fact to long-term memory, for later runs. `links` are the ids of related entries. Give
            `expires_in_days` if it will stop being true."""
            lent = scope.require("Long-term memory")
            address = self._address(lent, self.writers, "write")
            asked = None if expires_in_days is None else timedelta(expires_in_days)
            lives = [each for each in (self.keep_for, asked) if each is not None]
            entry = lent.long_term.remember(
                address,
                text,
                key=idempotency_key,
                links=links,
                keep_for=min(lives, default=None),
                with_vector=self.by_meaning,
            )
            return Changed(namespace=str(address), entry=entry, status="remembered")

        undo = Undo(self.forget, arguments=lambda result: {"entry": result.entry})
        return self._declare(remember, idempotent=True, key_lifetime=_FOR_EVER, undo=undo)

    def _declare(self, function: Callable[..., Any], **options: Any) -> Action:
        name = f"long_term_{function.__name__}_{self.name}"
        # Otherwise whichever file was loaded last would decide who has access.
        if (earlier := actions.get(name, 1)) and vars(earlier.function).get("namespace", self) != self:
            raise DefinitionError(f"The namespace {self.name!r} is already declared otherwise: import that one.")
        vars(function)["namespace"] = self
        function.__doc__ = " ".join([*(inspect.getdoc(function) or "").split(), self.description]).strip()
        return action(name=name, **options)(function)

    def _address(self, lent: scope.Scope, allowed: Sequence[str], verb: str) -> Address:
        """From the run's own row, so that no argument can lead to another's entries."""
        if (workflow := lent.workflow) not in allowed:
            raise NotDone(f"The workflow {workflow!r} may not {verb} the long-term memory {self.name!r}.")
        if self.per is None:
            return Address(self.name)
        if not (label := lent.labels.get(self.per)):
            raise NotDone(f"The long-term memory {self.name!r} is unavailable: this run has no label {self.per!r}.")
        return Address(self.name, label)


def _workflows(given: str | Sequence[str], what: str) -> tuple[str, ...]:
    names: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    return tuple(sorted({require_name(name, f"Each workflow in {what}") for name in names}))
