"""Obligations, and the decisions that settle them."""

from functools import cached_property
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models
from django.urls import reverse

from audit.models import Subject


class Kind(models.TextChoices):
    APPROVAL = "approval"
    IN_DOUBT = "in_doubt", "In doubt"
    UNDO_FAILED = "undo_failed", "Undo failed"
    REPEAT = "repeat"


FOR_OPERATORS = (Kind.IN_DOUBT, Kind.UNDO_FAILED, Kind.REPEAT)
"""Each has no deadline, and three answers: it has happened, make the call, or go on without it."""


class Status(models.TextChoices):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    RETURNED = "returned"
    ANSWERED = "answered"
    EXPIRED = "expired"
    WITHDRAWN = "withdrawn"


class Choice(models.TextChoices):
    APPROVE = "approve"
    REJECT = "reject"
    RETURN = "return"
    ANSWER = "answer"


class Obligation(Subject):
    """Something that a person owes. One with an owner shares its owner's keys and writes to its owner's trail.

    What the reviewer sees is the encrypted request. The columns in the clear are copies, for lists and access.
    """

    subject_kind = "obligation"

    kind = models.TextField(choices=Kind)
    status = models.TextField(choices=Status, default=Status.PENDING)
    owner_kind = models.TextField(blank=True)
    owner_id = models.UUIDField(null=True, db_index=True)
    asked_by = models.TextField(help_text="The workflow or the agent.")
    started_by = models.TextField(help_text="The account whose work this is.")
    action = models.TextField(blank=True)
    reviewers = ArrayField(models.TextField())
    barred = ArrayField(models.TextField(), help_text="Who asked, started it, or stands behind the agent.")
    quorum = models.SmallIntegerField(default=1)
    has_alert = models.BooleanField(default=False)
    warnings = models.IntegerField(default=0, help_text="Checks that did not pass.")
    revision = models.IntegerField(default=1)
    digest = models.TextField(help_text="SHA-256 of the encoded request, which holds a salt.")
    request_box = models.BinaryField()
    created_at = models.DateTimeField()
    deadline = models.DateTimeField(null=True)
    settled_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        permissions = [
            ("review", "Can see and decide the approvals of their groups"),
            ("settle_doubts", "Can see and settle effects in doubt"),
            ("read_obligations", "Can read all obligations"),
            ("act_as_agent", "Is an agent: can read its own obligations, and never decides"),
        ]
        constraints = [
            models.CheckConstraint(name="obligation_status", condition=models.Q(status__in=Status.values)),
            models.CheckConstraint(
                name="obligation_settled_when_not_pending",
                condition=models.Q(status="pending") ^ models.Q(settled_at__isnull=False),
            ),
            models.CheckConstraint(
                name="only_operators_have_no_deadline",
                condition=models.Q(kind__in=[kind.value for kind in FOR_OPERATORS]) ^ models.Q(deadline__isnull=False),
            ),
        ]
        indexes = [
            models.Index(
                models.F("deadline").asc(nulls_first=True),
                "id",
                name="obligation_by_urgency",
                condition=models.Q(status="pending"),
            ),
            GinIndex(fields=["reviewers"], name="obligation_by_group", condition=models.Q(status="pending")),
            models.Index(fields=["created_at", "id"], name="obligation_by_age"),
        ]

    def get_absolute_url(self) -> str:
        return reverse("obligation", args=[self.id])

    @property
    def trail_id(self) -> UUID:
        return self.owner_id or self.id

    @property
    def is_pending(self) -> bool:
        return self.status == Status.PENDING

    @property
    def is_for_operators(self) -> bool:
        return self.kind in FOR_OPERATORS

    @property
    def request_place(self) -> str:
        return f"request {self.id} {self.revision}"

    @cached_property
    def request(self) -> dict[str, Any]:
        request: dict[str, Any] = self.cipher.read(self.request_box, self.request_place)
        return request

    @cached_property
    def current_decisions(self) -> list["Decision"]:
        return list(self.decisions.filter(revision=self.revision).order_by("id"))


class Decision(models.Model):
    """One person's answer to one revision. A trigger refuses to change or delete it."""

    obligation = models.ForeignKey(Obligation, on_delete=models.PROTECT, related_name="decisions", db_index=False)
    revision = models.IntegerField()
    digest = models.TextField()
    account = models.ForeignKey(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    actor = models.TextField()
    choice = models.TextField(choices=Choice)
    at = models.DateTimeField()
    words_box = models.BinaryField()

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["obligation", "revision", "account", "choice"], name="one_vote_each")
        ]

    @property
    def words_place(self) -> str:
        """Names the whole vote, so that nobody without the key can make one up or turn one into another."""
        return f"decision {self.obligation_id} {self.digest} {self.account_id} {self.choice}"

    @cached_property
    def words(self) -> dict[str, Any]:
        """`comment` and `answer`."""
        words: dict[str, Any] = self.obligation.cipher.read(self.words_box, self.words_place)
        return words
