"""The rows of history: keys, events, files, and what every subject of a trail carries."""

import uuid
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import ClassVar

from django.apps import apps
from django.conf import settings
from django.contrib.postgres.indexes import BrinIndex
from django.db import models
from django.urls import reverse
from django.utils.functional import cached_property

from audit import chain
from audit.encryption.cipher import Cipher, Erased
from audit.encryption.masters import MasterKey
from audit.sensitive.masks import Marked, Mask

SYSTEM = "system"
"""The actor of whatever no account did."""

TOMBSTONE = b"\x00"
"""Begins what stands in place of a destroyed key. No box begins so."""

opened: ContextVar["dict[uuid.UUID, Keyring] | None"] = ContextVar("audit_opened", default=None)
"""The keyrings that the request being answered has opened, and so all whose sensitive values its page could show."""


class Keyring(models.Model):
    """The keys of one subject, wrapped by the master key. Context has its own, so that transcripts can go first."""

    id = models.UUIDField(primary_key=True)
    record = models.BinaryField()
    context = models.BinaryField()

    @cached_property
    def cipher(self) -> Cipher:
        cipher = Cipher(self.unwrap("record"))
        self._note_opened()
        return cipher

    @cached_property
    def context_cipher(self) -> Cipher:
        cipher = Cipher(self.unwrap("context"))
        self._note_opened()
        return cipher

    def _note_opened(self) -> None:
        if (keyrings := opened.get()) is not None:
            keyrings.setdefault(self.id, self)

    @property
    def is_erased(self) -> bool:
        return bytes(self.record[:1]) == TOMBSTONE

    @property
    def is_context_erased(self) -> bool:
        return bytes(self.context[:1]) == TOMBSTONE

    def unwrap(self, purpose: str) -> bytes:
        if bytes(getattr(self, purpose)[:1]) == TOMBSTONE:
            raise Erased("This was erased.")
        return settings.AUDIT_MASTER_KEYS.unwrap(getattr(self, purpose), self.place(purpose))

    def wrapper_of(self, purpose: str) -> MasterKey:
        return settings.AUDIT_MASTER_KEYS.wrapper_of(getattr(self, purpose), self.place(purpose))

    def place(self, purpose: str) -> str:
        return f"key {self.id} {purpose}"


class Subject(models.Model):
    """Something with a trail. The trail's head is on its row, so writers of different subjects never queue."""

    subject_kind: ClassVar[str]
    state_columns: ClassVar[tuple[str, ...]] = ()
    """What `stored_state` reads, the box first."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    keyring = models.ForeignKey(Keyring, on_delete=models.PROTECT, related_name="+", db_index=False)
    seq = models.IntegerField(default=0)
    head = models.BinaryField(default=chain.START)
    title = models.TextField()

    class Meta:
        abstract = True

    def get_absolute_url(self) -> str:
        raise NotImplementedError

    @property
    def cipher(self) -> Cipher:
        return self.keyring.cipher

    @cached_property
    def mask(self) -> Mask:
        """The sensitive values under its keys. Whatever shows its data outside a page calls `mask.hide` on it."""
        return Mask(self.marked_under({self.keyring_id: self.keyring}).get(self.keyring_id, ()))

    @staticmethod
    def load_masks(subjects: Iterable["Subject"]) -> None:
        """For a list, in one query."""
        listed = list(subjects)
        marked = Subject.marked_under({each.keyring_id: each.keyring for each in listed})
        for each in listed:
            each.mask = Mask(marked.get(each.keyring_id, ()))

    def mark(self, marked: Iterable[Marked]) -> None:
        """Keep further sensitive values, with the commit under way. Only an author's code marks any."""
        assert not list(marked), f"A {self.subject_kind} keeps no sensitive values."

    @staticmethod
    def marked_under(keyrings: Mapping[uuid.UUID, Keyring]) -> dict[uuid.UUID, list[Marked]]:
        return {key: marked for kind in Subject.kinds().values() for key, marked in kind.read_marked(keyrings).items()}

    @classmethod
    def read_marked(cls, keyrings: Mapping[uuid.UUID, Keyring]) -> dict[uuid.UUID, list[Marked]]:
        """For those of the keyrings that belong to a subject of this kind, and have any."""
        return {}

    def stored_state(self) -> tuple[int, bytes] | None:
        """The encoded state that the row holds and the event as of which it holds it, for the verifier to compare."""
        return None

    def catches_up_with(self, last_state: bytes) -> bool:
        """Where `stored_state` is an earlier one: whether those who read the row still arrive at the last."""
        return False

    def disagreements(self) -> Iterable[tuple[int, str]]:
        """Where its other rows differ from its events: each event's `seq`, and the rest of a sentence about it."""
        return ()

    @staticmethod
    def kinds() -> dict[str, type["Subject"]]:
        return {model.subject_kind: model for model in apps.get_models() if issubclass(model, Subject)}


class Journal(Subject):
    """The trail of what belongs to no run: one for the installation, and one for each account."""

    subject_kind = "journal"

    class Meta:
        default_permissions = ()

    def get_absolute_url(self) -> str:
        return f"{reverse('history')}?run={self.id}"


def event_place(trail: object, seq: int) -> str:
    return f"event {trail} {seq}"


class Event(models.Model):
    """One link of a trail. A trigger refuses to change or delete it."""

    at = models.DateTimeField()
    trail = models.UUIDField()
    seq = models.IntegerField()
    format = models.SmallIntegerField(default=chain.FORMAT)
    subject = models.TextField()
    kind = models.TextField()
    actor = models.TextField()
    step = models.TextField()
    about = models.TextField(help_text="A name from the code: an action, a signal, a cause.")
    ref = models.UUIDField(null=True, help_text="The effect, obligation or other run that the event concerns.")
    commitment = models.BinaryField()
    hash = models.BinaryField()
    payload = models.BinaryField()

    class Meta:
        default_permissions = ()
        permissions = [("read_history", "Can read all history")]
        constraints = [models.UniqueConstraint(fields=["trail", "seq"], name="event_place")]
        indexes = [
            models.Index(fields=["actor", "id"], name="event_by_person", condition=~models.Q(actor=SYSTEM)),
            models.Index(fields=["kind", "id"], name="event_by_kind"),
            BrinIndex(fields=["at"], name="event_by_time"),
        ]

    @property
    def place(self) -> str:
        return event_place(self.trail, self.seq)

    def read(self, cipher: Cipher) -> chain.Payload:
        return chain.read_payload(cipher.decrypt(self.payload, self.place))


class Attachment(models.Model):
    """A file's content. It is found only through its subject's key, so a reference is useless anywhere else."""

    keyring = models.ForeignKey(Keyring, on_delete=models.PROTECT, related_name="+", db_index=False)
    file_id = models.UUIDField()
    content = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["keyring", "file_id"], name="attachment_place")]


class Seal(models.Model):
    """Leaves that were added to the Merkle tree together, and the checkpoint signed for them. It never changes."""

    start = models.BigIntegerField(primary_key=True, help_text="The tree's size before these leaves.")
    frontier = models.BinaryField(help_text="The tree's frontier before these leaves.")
    leaves = models.BinaryField()
    lowest = models.BigIntegerField(help_text="Of the events' ids.")
    highest = models.BigIntegerField(db_index=True)
    checkpoint = models.TextField()
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()


class Sealer(models.Model):
    """One row, locked by whoever seals."""

    id = models.SmallIntegerField(primary_key=True)
    gaps = models.JSONField(default=list, help_text="Ids that were passed over, and whose events may yet commit.")
    trouble = models.TextField(blank=True, help_text="Why sealing or the witness's folder is not working.")
    webhook_trouble = models.TextField(blank=True)

    class Meta:
        default_permissions = ()


class Holder(models.Model):
    """A process that is connected through a pooler, for as long as it keeps this fresh. See `holders`."""

    id = models.UUIDField(primary_key=True)
    name = models.TextField()
    holds = models.TextField(help_text="The ids of its master keys, and of the folder that it reads them from.")
    seen_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
