"""The rows of erasure, of legal holds and of retention periods."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Count, F, Q
from django.urls import reverse

from audit import codec
from audit.encryption import keys
from audit.models import SYSTEM, Event, Subject

ORDERED, DUE, REAPPLIED = "erasure.ordered", "erasure.due", "erasure.reapplied"
APPLIED, TRANSCRIPT_ERASED = "erasure.applied", "erasure.transcript"


def label_fingerprint(name: str, value: str) -> bytes:
    return keys.fingerprint(codec.encode(["label", name, value]))


class Explained(Subject):
    """A subject whose first event says what it is about, and why."""

    fingerprint = models.BinaryField(null=True, db_index=True, help_text="Of the label that it is about, if any.")

    class Meta:
        abstract = True

    @cached_property
    def terms(self) -> dict[str, Any]:
        return Event.objects.get(trail=self.id, seq=1).read(self.cipher).data


class Erasure(Explained):
    """An order to erase. It has keys of its own, so that its reason outlives what it erased."""

    subject_kind = "erasure"

    ordered_by = models.TextField()
    ordered_at = models.DateTimeField()
    code = models.TextField(db_index=True, help_text="Of the preview that was confirmed.")
    is_noted = models.BooleanField(default=False, help_text="In the witness. Until then, no key is destroyed.")
    finished_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        permissions = [("erase", "Can erase, and set retention periods and legal holds")]
        indexes = [
            models.Index(fields=["ordered_at", "id"], name="erasure_by_age"),
            models.Index(fields=["ordered_at"], name="erasure_unfinished", condition=Q(finished_at=None)),
        ]

    def get_absolute_url(self) -> str:
        return reverse("erasure", args=[self.id])

    @property
    def is_by_retention(self) -> bool:
        return self.ordered_by == SYSTEM

    def disagreements(self) -> Iterator[tuple[int, str]]:
        # After a restore it also takes the children that have been started since.
        if order := Event.objects.filter(trail=self.id, seq=1, kind__in=[ORDERED, DUE]).first():
            ordered = order.read(self.cipher).data["erased"]
            taken = dict(self.targets.values_list("part").annotate(Count("id")))
            for part, noun in _COUNTED_AS.items():
                if taken.get(part, 0) > ordered.get(noun, 0):
                    yield 1, f"ordered fewer {noun} to be erased than the erasure now names."


class Part(models.TextChoices):
    """In the order in which they are erased."""

    RUN = "run"
    TRANSCRIPT = "transcript"
    OBLIGATION = "obligation"
    MEMORIES = "memories"
    HOLD = "hold"
    LOG = "log"


_COUNTED_AS = {
    Part.RUN: "runs",
    Part.TRANSCRIPT: "transcripts",
    Part.OBLIGATION: "requests",
    Part.HOLD: "lifted holds",
    Part.LOG: "call logs",
}


class Progress(models.TextChoices):
    STOPPING = "stopping", "A restore brought it back to life, and it has yet to stop"
    DUE = "due"
    DONE = "done"


class Target(models.Model):
    """One thing that an erasure takes."""

    erasure = models.ForeignKey(Erasure, on_delete=models.PROTECT, related_name="targets")
    part = models.TextField(choices=Part)
    subject = models.UUIDField(db_index=True, help_text="For a transcript or memories, the run.")
    progress = models.TextField(choices=Progress, default=Progress.DUE)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["erasure", "id"], name="target_open", condition=~Q(progress="done"))]


class Tag(models.Model):
    """A label of an erased run whose memories live on, by which a later erasure or a hold can still find them."""

    run = models.UUIDField(db_index=True)
    fingerprint = models.BinaryField(db_index=True)

    class Meta:
        default_permissions = ()


class Hold(Explained):
    """A legal hold on a label, or on one run or free-standing obligation."""

    subject_kind = "hold"

    subject = models.UUIDField(null=True, db_index=True)
    placed_by = models.TextField()
    placed_at = models.DateTimeField()
    lifted_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.CheckConstraint(name="hold_on_one_thing", condition=Q(subject=None) ^ Q(fingerprint=None))
        ]

    def get_absolute_url(self) -> str:
        return reverse("event", args=[self.id, 1])

    def disagreements(self) -> Iterator[tuple[int, str]]:
        name, is_label, value = self.terms["on"].partition("=") if self.seq else ("", "", "")
        if is_label:
            is_same = bytes(self.fingerprint or b"") == label_fingerprint(name, value)
        else:
            is_same = name.endswith(f" {str(self.subject)[:8]}")
        if not is_same:
            yield 1, "placed a legal hold on something other than what its row now names."


class Periods(models.Model):
    """How long one workflow's runs are kept, in days from their last change."""

    workflow = models.TextField(primary_key=True)
    keep_days = models.PositiveIntegerField(null=True)
    transcript_days = models.PositiveIntegerField(null=True)
    minimum_days = models.PositiveIntegerField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.CheckConstraint(name="kept_for_the_minimum", condition=Q(keep_days__gte=F("minimum_days"))),
            models.CheckConstraint(name="transcripts_go_first", condition=Q(keep_days__gte=F("transcript_days"))),
        ]

    @property
    def days(self) -> dict[str, int | None]:
        return {name: getattr(self, name) for name in ("keep_days", "transcript_days", "minimum_days")}
