"""The addresses that an admin allows, and who is to be told of what."""

import uuid
from functools import cached_property
from typing import Any

from django.db import models

from agentflow.engine.models import Run
from approvals.models import Obligation
from audit.models import Subject


class AllowedAddress(models.Model):
    """It allows itself, and every address below it."""

    address = models.TextField(primary_key=True)
    is_internal = models.BooleanField(help_text="Its name may lead to a private network, or to this machine.")
    allowed_by = models.TextField()
    allowed_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        permissions = [("allow_addresses", "Can say where callbacks may be sent")]


class Callback(models.Model):
    """What it says is worked out when it is sent, so a later state takes the place of one that could not be."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    obligation = models.OneToOneField(Obligation, null=True, on_delete=models.PROTECT, related_name="+")
    run = models.ForeignKey(Run, null=True, on_delete=models.PROTECT, related_name="+")
    target_box = models.BinaryField()
    seen = models.IntegerField(null=True, help_text="The run's event as of which it is up to date. Null once over.")
    told = models.TextField(blank=True, help_text="Stands for the last state that was sent.")
    due_at = models.DateTimeField(null=True, help_text="While an attempt is under way, the end of its lease.")
    lease = models.UUIDField(null=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.CheckConstraint(
                name="callback_has_one_subject", condition=models.Q(obligation=None) ^ models.Q(run=None)
            )
        ]
        indexes = [
            models.Index(fields=["due_at"], name="callback_due", condition=models.Q(due_at__isnull=False)),
            models.Index(fields=["run"], name="callback_watching", condition=models.Q(seen__isnull=False)),
        ]

    @property
    def subject(self) -> Run | Obligation:
        subject = self.run or self.obligation
        assert subject is not None
        return subject

    @cached_property
    def target(self) -> dict[str, Any]:
        """Its `url`, and its secrets."""
        target: dict[str, Any] = self.subject.cipher.read(self.target_box, f"callback {self.id}")
        return target

    def aim(self, subject: Subject, target: dict[str, Any]) -> None:
        self.target_box = subject.cipher.write(target, f"callback {self.id}")
