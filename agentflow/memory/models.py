"""The rows of long-term memory. Each namespace has keys and a trail of its own."""

import hashlib
import hmac
import os
from collections.abc import Iterator
from typing import Any, Self
from uuid import UUID

from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse

from agentflow.memory.embedding import DIMENSIONS
from agentflow.workflow.recollection import Address
from audit import codec
from audit.clock import Now
from audit.encryption import keys
from audit.encryption.cipher import Unreadable
from audit.models import Event, Subject

WRITTEN = "memory.written"
_SALT_BYTES = 16
_PAGE = 500


def id_for(*parts: str) -> UUID:
    return UUID(bytes=keys.fingerprint(codec.encode(["memory", *parts]))[:16])


class Real(models.FloatField):
    def db_type(self, connection: object) -> str:
        return "real"


class Bits(models.Field):
    def db_type(self, connection: object) -> str:
        return f"bit({DIMENSIONS})"


class Namespace(Subject):
    """Its row is locked by whoever writes or deletes an entry."""

    subject_kind = "memory"

    entry_count = models.IntegerField(default=0, help_text="Not yet deleted.")
    word_count = models.BigIntegerField(default=0, help_text="In those entries.")
    wants_vectors = models.BooleanField(default=True, help_text="As its last writer declared it.")

    class Meta:
        default_permissions = ()
        permissions = [("manage_memory", "Can browse and delete the entries of long-term memory")]
        indexes = [models.Index(fields=["title"], name="namespace_by_title")]

    @staticmethod
    def id_at(address: Address) -> UUID:
        return id_for("namespace", *address)

    def get_absolute_url(self) -> str:
        return reverse("namespace", args=[self.id])

    def index_key(self, purpose: str) -> bytes:
        """Its own, so that the same word or idea looks different in every namespace."""
        return hmac.digest(self.keyring.unwrap("record"), f"index of {purpose}".encode(), "sha256")

    def disagreements(self) -> Iterator[tuple[int, str]]:
        for after in range(0, self.seq, _PAGE):
            page = (after + 1, after + _PAGE)
            events = list(Event.objects.filter(trail=self.id, seq__range=page).order_by("seq"))
            entries = {each.id: each for each in self.entries.filter(id__in=[event.ref for event in events])}
            for event in events:
                if problem := _compare(event, entries.get(event.ref) if event.ref else None):
                    yield event.seq, problem
        trail = Event.objects.filter(trail=self.id, ref=OuterRef("id"))
        written = Exists(trail.filter(seq=OuterRef("seq"), kind=WRITTEN))
        deleted = Exists(trail.filter(seq=OuterRef("deleted_seq")).exclude(kind=WRITTEN))
        for entry in self.entries.filter(~written | (Q(text_box=None) & ~deleted))[:1]:
            yield entry.deleted_seq or entry.seq, f"does not record what was done to the entry {entry.id}."


class Entries(models.QuerySet["Entry"]):
    def kept(self) -> Self:
        return self.filter(text_box__isnull=False)

    def live(self) -> Self:
        """An entry is hidden from the moment that it expires, whenever it is purged."""
        return self.kept().filter(Q(expires_at=None) | Q(expires_at__gt=Now()))

    def expired(self) -> Self:
        return self.kept().filter(expires_at__lte=Now())

    def waiting(self) -> Self:
        """Written where or when the model was unavailable."""
        return self.live().filter(vector=None)


class Entry(models.Model):
    """Deletion leaves the row without its content, so that a repeated write cannot bring it back."""

    number = models.BigAutoField(primary_key=True, help_text="By which the indexes name it.")
    id = models.UUIDField(unique=True, help_text="Derived from the write's idempotency key.")
    namespace = models.ForeignKey(Namespace, on_delete=models.PROTECT, related_name="entries", db_index=False)
    seq = models.IntegerField(help_text="The event that wrote it.")
    deleted_seq = models.IntegerField(null=True)
    run = models.UUIDField(db_index=True)
    workflow = models.TextField()
    written_at = models.DateTimeField()
    expires_at = models.DateTimeField(null=True)
    text_box = models.BinaryField(null=True)
    links = ArrayField(models.UUIDField(), default=list)
    word_count = models.IntegerField()
    vector = ArrayField(Real(), null=True, help_text="Its meaning, turned by the namespace's key.")

    objects = Entries.as_manager()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["namespace", "seq"], name="entry_place"),
            models.CheckConstraint(
                name="deleted_entry_keeps_nothing",
                condition=Q(deleted_seq=None, text_box__isnull=False)
                | Q(deleted_seq__isnull=False, text_box=None, vector=None),
            ),
        ]
        indexes = [
            GinIndex(fields=["links"], name="entry_by_link", condition=~Q(links=[]), fastupdate=False),
            models.Index(
                fields=["expires_at"],
                name="entry_to_expire",
                condition=Q(text_box__isnull=False, expires_at__isnull=False),
            ),
            models.Index(
                fields=["namespace", "seq"], name="entry_to_embed", condition=Q(text_box__isnull=False, vector=None)
            ),
        ]

    def get_absolute_url(self) -> str:
        return reverse("entry", args=[self.id])

    def seal(self, text: str) -> None:
        salted = os.urandom(_SALT_BYTES) + codec.encode(text)
        self.text_box = self.namespace.cipher.encrypt(salted, f"entry {self.id}")

    @property
    def text(self) -> str:
        text: str = codec.decode(self._salted()[_SALT_BYTES:])
        return text

    def as_written(self) -> dict[str, Any]:
        """What its event commits to. The digest's salt is in the box, and goes with it."""
        known = {"run": self.run, "expires_at": self.expires_at, "links": self.links}
        return known if self.text_box is None else {**known, "digest": hashlib.sha256(self._salted()).hexdigest()}

    def _salted(self) -> bytes:
        assert self.text_box is not None
        return self.namespace.cipher.decrypt(self.text_box, f"entry {self.id}")


def _compare(event: Event, entry: Entry | None) -> str | None:
    if entry is None:
        return "concerns an entry that is missing."
    if event.kind != WRITTEN:
        return None if entry.deleted_seq == event.seq else "deleted an entry that has been put back."
    try:
        stored = entry.as_written()
    except Unreadable:
        return "wrote an entry whose text does not open."
    recorded = event.read(entry.namespace.cipher).data
    is_same = (entry.seq, entry.workflow, entry.written_at) == (event.seq, event.about, event.at)
    return (
        None if is_same and stored == {name: recorded[name] for name in stored} else "wrote an entry that has changed."
    )


class Word(models.Model):
    """A keyed hash of a stem, and how many of its namespace's entries have it."""

    hash = models.BigIntegerField(primary_key=True)
    entry_count = models.IntegerField()

    class Meta:
        default_permissions = ()


class Mention(models.Model):
    """A word in an entry. The key holds all that ranking needs, so that a search reads only the index."""

    pk = models.CompositePrimaryKey("word", "entry", "times", "word_count")
    word = models.BigIntegerField()
    entry = models.BigIntegerField(db_index=True)
    times = models.SmallIntegerField()
    word_count = models.SmallIntegerField()

    class Meta:
        default_permissions = ()


class Sketch(models.Model):
    """The signs of an entry's vector, in a row so narrow that a whole namespace's can be compared."""

    entry = models.BigIntegerField(primary_key=True)
    namespace = models.UUIDField(db_index=True)
    signs = Bits()

    class Meta:
        default_permissions = ()
