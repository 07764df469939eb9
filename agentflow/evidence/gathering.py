"""A bundle's events, each with its proof. What is found damaged on the way is noted, and never passed over."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any
from uuid import UUID

from agentflow.engine import revealing
from agentflow.engine.models import Message
from agentflow.evidence import examining, scopes, stories
from agentflow.evidence.examining import Damaged
from agentflow.evidence.scopes import Scope, Stretch
from agentflow.privacy.models import APPLIED, Erasure
from approvals.rules.models import POLICY_ID
from audit import attachments, chain, codec, states
from audit.bundles.layout import Line, Salted, Withheld
from audit.encryption import keys
from audit.encryption.cipher import Erased, Unreadable
from audit.models import Attachment, Event, Seal, Subject
from audit.seals import leaves
from audit.seals.tree import BrokenSeal, Tree

_MOST_FAULTS = 20
_SEALS_A_PAGE = 500
# Any other ending could make a file that runs when it is opened.
_ENDINGS = {".pdf", ".png", ".jpg", ".jpeg", ".gif", ".webp", ".txt", ".json", ".xml"}
_HEADER = ("format", "subject", "trail", "seq", "kind", "at", "actor", "step", "about", "ref")


@dataclass
class Held:
    """What the bundle holds of one trail."""

    subject: str
    trail: UUID
    first: int
    last: int
    is_to_the_end: bool
    can_be_masked: bool = True
    openings: list[int] = field(default_factory=list)


class Gathering:
    def __init__(self, scope: Scope, tree: Tree, revealed_to: str | None) -> None:
        """`revealed_to` is who takes sensitive values with it, if anyone does."""
        self.scope, self.tree, self._revealed_to = scope, tree, revealed_to
        self.trails: list[Held] = []
        self.files: dict[str, tuple[UUID, UUID]] = {}
        """By its name in the bundle: its keyring and its id."""
        self.faults: list[str] = []
        self.withheld: Counter[Withheld] = Counter()
        self.events = self.messages = 0
        self._span: tuple[datetime, datetime] | None = None
        self._lowest_index = tree.size
        self._erasures: set[UUID] = set()

    def lines(self) -> Iterator[Line]:
        for stretch in self.scope.stretches():
            yield from self._lines_of(stretch)
        for erasure in sorted(self._erasures - {each.trail for each in self.trails}):
            yield from self._lines_of(Stretch(Erasure.subject_kind, erasure))
        has_rules = any(each.trail == POLICY_ID for each in self.trails)
        if self._span and not has_rules and (rules := scopes.rules_between(*self._span)):
            yield from self._lines_of(rules)
        self._find_the_missing()
        self.trails = [each for each in self.trails if each.last >= each.first]

    def note(self, fault: object) -> None:
        if len(self.faults) < _MOST_FAULTS:
            self.faults.append(str(fault))

    def _lines_of(self, stretch: Stretch) -> Iterator[Line]:
        held = Held(stretch.subject, stretch.trail, stretch.first, stretch.first - 1, stretch.last is None)
        self.trails.append(held)
        if (subject := examining.subject_of(stretch.subject, stretch.trail)) is None:
            self.note(f"The {stretch.subject} {stretch.trail} was deleted.")
        elif subject.keyring.is_erased and not keys.is_tombstone(subject, "record"):
            self.note(f"The key of {stretch.subject} {stretch.trail} was destroyed, and not by an erasure.")
        withheld = self._why_withheld(subject)
        held.can_be_masked = withheld != "unreadable"
        events, previous = Event.objects.filter(trail=stretch.trail), chain.START
        if stretch.first > 1:
            previous = bytes(events.filter(seq=stretch.first - 1).values_list("hash", flat=True).first() or previous)
        for event in examining.in_order(events.filter(seq__range=(stretch.first, stretch.last or 2**31 - 1))):
            if (index := self.tree.index_of(event.id)) is None:
                return
            proof = self._prove(event, index, held.last + 1, previous)
            content: dict[str, Any] = {"withheld": withheld or "left out"}
            if subject and not withheld and stretch.opens(event):
                content = self._content(event, subject)
            if event.kind == APPLIED and event.ref:
                self._erasures.add(event.ref)
            if event.kind in stories.OPENINGS and event.ref and held.can_be_masked and stretch.tells(event):
                held.openings.append(event.seq)
            self._count(event, index, content)
            yield Line(
                **{name: getattr(event, name) for name in _HEADER},
                **content,
                previous=_as_digest(previous),
                commitment=_as_digest(event.commitment),
                id=event.id,
                index=index,
                proof=[each.hex() for each in proof],
            )
            held.last, previous = event.seq, bytes(event.hash)

    def _prove(self, event: Event, index: int, seq: int, previous: bytes) -> list[bytes]:
        proof: list[bytes] = []
        try:
            proof = self.tree.inclusion(index)
            examining.require_link(event, seq, previous)
            examining.require_sealed(event, index, proof, self.tree)
        except (Damaged, BrokenSeal) as error:
            self.note(error)
        return proof

    def _count(self, event: Event, index: int, content: Mapping[str, Any]) -> None:
        self.events += 1
        self.messages += len(content.get("messages", ()))
        self.withheld.update([content["withheld"]] if "withheld" in content else [])
        self._lowest_index = min(self._lowest_index, index)
        moments = (event.at, *(self._span or ()))
        self._span = min(moments), max(moments)

    def _why_withheld(self, subject: Subject | None) -> Withheld | None:
        """All of a run's payloads or none: even one that quotes no sensitive value has a digest to guess it by."""
        if subject is None:
            return "unreadable"
        if subject.keyring.is_erased:
            return "erased"
        try:
            if subject.mask and self._revealed_to is None:
                return "sensitive"
            if subject.mask and self._revealed_to:
                revealing.record(subject.id, self._revealed_to)
        except Erased:
            return "erased"
        except Unreadable as error:
            self.note(f"The sensitive values of {subject.subject_kind} {subject.id} cannot be told. {error}")
            return "unreadable"
        return None

    def _content(self, event: Event, subject: Subject) -> dict[str, Any]:
        try:
            salted = examining.payload_of(event, subject)
        except Damaged as error:
            self.note(error)
            return {"withheld": "unreadable"}
        payload = chain.read_payload(salted)
        return {
            "payload": Salted.of(salted),
            "messages": self._messages(event, subject, payload.data.get("messages")),
            "files": self._files(event, subject, payload),
        }

    def _messages(self, event: Event, subject: Subject, digests: object) -> dict[str, Salted]:
        """Those that have been neither dropped nor erased."""
        if not isinstance(digests, dict) or subject.keyring.is_context_erased:
            return {}
        found = {}
        for row in Message.objects.filter(run_id=subject.id, ordinal__in=digests).order_by("ordinal"):
            try:
                salted = subject.keyring.context_cipher.decrypt(row.content_box, f"message {row.ordinal}")
            except Unreadable:
                salted = b""
            if hashlib.sha256(salted).hexdigest() == digests[str(row.ordinal)]:
                found[str(row.ordinal)] = Salted.of(salted)
            else:
                self.note(Damaged(event, f"recorded a message, number {row.ordinal}, that has been changed."))
        return found

    def _files(self, event: Event, subject: Subject, payload: chain.Payload) -> list[str]:
        files = attachments.files_in([payload.data, _set_by(event, subject, payload.change)])
        named = {file["id"]: name for file in files if (name := name_of(file))}
        if not named:
            return []
        stored = Attachment.objects.filter(keyring=subject.keyring_id, file_id__in=named).order_by("id")
        names = {named[each]: (subject.keyring_id, each) for each in stored.values_list("file_id", flat=True)}
        self.files |= names
        return list(names)

    def _find_the_missing(self) -> None:
        """A trail that was cut short leaves no mark on its other events. Only the seals remember what followed."""
        ends = {each.trail.bytes: each for each in self.trails if each.is_to_the_end}
        seals = Seal.objects.filter(start__lt=self.tree.size).order_by("start").values_list("start", "leaves")
        start = seals.filter(start__lte=self._lowest_index).values_list("start", flat=True).last() or 0
        while ends and (page := list(seals.filter(start__gte=start)[:_SEALS_A_PAGE])):
            for _, packed in page:
                whole = bytes(packed)[: len(packed) - len(packed) % leaves.LAYOUT.size]
                for _, trail, seq, _ in leaves.LAYOUT.iter_unpack(whole):
                    if (held := ends.get(trail)) and seq > held.last:
                        self.note(f"Event {seq} of {held.subject} {held.trail} was sealed, and is now missing.")
                        del ends[trail]
            start = page[-1][0] + 1


def name_of(file: Mapping[str, Any]) -> str | None:
    """None for a value that only looks like a file."""
    ending, digest = PurePosixPath(str(file["name"])).suffix.lower(), str(file["sha256"])
    return f"files/{digest}{ending if ending in _ENDINGS else ''}" if re.fullmatch("[0-9a-f]{64}", digest) else None


def _set_by(event: Event, subject: Subject, change: dict[str, Any] | None) -> Any:
    """What a change puts into the state. A file that replaces another is set field by field, and is looked up."""
    replaced = [value[0] for _, path, *value in (change or {}).get("patch", ()) if path[-1:] == ["sha256"] and value]
    with suppress(Unreadable, states.Diverged):
        if replaced and (state := states.state_at(subject, event.seq)):
            return [codec.unpack(change), [f for f in attachments.files_in(state.value) if f["sha256"] in replaced]]
    return codec.unpack(change)


def _as_digest(stored: bytes | memoryview) -> str:
    """One of another length has been noted as a fault, and must still fit its line."""
    return bytes(stored).ljust(32, b"\0")[:32].hex()
