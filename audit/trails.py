"""Appending to a subject's trail."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar
from uuid import UUID

from django.db import transaction

from audit import chain
from audit.database import storing
from audit.models import SYSTEM, Event, Subject

S = TypeVar("S", bound=Subject, covariant=True)

listeners: list[Callable[[type[Subject], list[Event]], None]] = []
"""Each is told of events once they are committed. A hint only: a crash may swallow it."""


class Trail(Generic[S]):
    """The events of one commit, chained onto a subject that the caller has locked or will guard."""

    def __init__(self, subject: S, now: datetime) -> None:
        self.subject = subject
        self.now = now
        self.events: list[Event] = []
        self.recorded: list[Any] = []
        """The data of those events."""

    def append(
        self,
        kind: str,
        *,
        actor: str = SYSTEM,
        about: str = "",
        ref: UUID | None = None,
        data: Mapping[str, Any] | None = None,
    ) -> None:
        """Chain an event. `data` is encrypted, and the rest is in the clear."""
        subject, (step, staged_data, change) = self.subject, self.take_staged()
        event = storing.new(
            Event,
            subject=subject.subject_kind,
            trail=subject.id,
            seq=subject.seq + 1,
            kind=kind,
            at=self.now,
            actor=actor,
            step=step,
            about=about,
            ref=ref,
        )
        salted = chain.salt_payload({**(data or {}), **staged_data}, change)
        event.payload = subject.cipher.encrypt(salted, event.place)
        event.commitment = chain.commit_to(salted)
        event.hash = chain.link(bytes(subject.head), event, event.commitment)
        subject.seq, subject.head = event.seq, event.hash
        self.events.append(event)
        self.recorded.append(data)

    def take_staged(self) -> tuple[str, Mapping[str, Any], bytes]:
        """What the subject adds to the next event: its step, further data, and a change (see `audit.states`)."""
        return "", {}, b""

    def save(self) -> None:
        self.write()
        transaction.on_commit(self._tell_listeners, robust=True)

    def _tell_listeners(self) -> None:
        for listener in listeners:
            listener(type(self.subject), self.events)

    def write(self) -> None:
        Event.objects.bulk_create(self.events)
        self.subject.save()
