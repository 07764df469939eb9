"""What has become of the call of a free-standing obligation, and the log of calls that needed none."""

from datetime import datetime
from functools import cached_property
from typing import Any

from django.db import models
from django.urls import reverse

from agentflow.engine.statuses import EffectStatus
from approvals.models import Obligation, Status
from audit.models import Subject

ORDINAL = 0
"""Stands where a run's effect has its ordinal, which is never 0."""


class OutsideCall(models.Model):
    """It changes only under its obligation's lock, and its events are on that trail."""

    obligation = models.OneToOneField(Obligation, on_delete=models.PROTECT, primary_key=True, related_name="call")
    key = models.BinaryField(null=True, unique=True, help_text="The fingerprint of the agent and its key.")
    is_key_reusable = models.BooleanField(default=False)
    asked = models.BinaryField(db_index=True, help_text="The fingerprint of the agent and the call as it was asked.")
    status = models.TextField(choices=EffectStatus, default=EffectStatus.INTENDED)
    redeemed_at = models.DateTimeField(null=True)
    report_by = models.DateTimeField(null=True)
    finished_at = models.DateTimeField(null=True)
    is_reported = models.BooleanField(default=False, help_text="The outcome is the agent's own word.")
    doubt = models.OneToOneField(Obligation, null=True, on_delete=models.PROTECT, related_name="+")
    outcome_box = models.BinaryField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.CheckConstraint(
                name="outside_call_is_made_only_once_redeemed",
                condition=models.Q(status__in=["intended", "dropped"]) ^ models.Q(redeemed_at__isnull=False),
            )
        ]
        indexes = [models.Index(fields=["report_by"], name="call_to_report", condition=models.Q(status="started"))]

    @property
    def effect_key(self) -> str:
        return f"{self.obligation_id}-{ORDINAL}"

    @property
    def valid_until(self) -> datetime | None:
        """Until when its approval can be redeemed."""
        approval = self.obligation
        if approval.status != Status.APPROVED or approval.keyring.is_erased:
            return None
        until: datetime = approval.settled_at + approval.request["valid_for"]
        return until

    @cached_property
    def outcome(self) -> dict[str, Any]:
        """Its `result`, or a `message`."""
        if self.outcome_box is None or self.obligation.keyring.is_erased:
            return {}
        outcome: dict[str, Any] = self.obligation.cipher.read(self.outcome_box, self._place)
        return outcome

    def keep(self, outcome: dict[str, Any]) -> None:
        self.outcome, self.outcome_box = outcome, self.obligation.cipher.write(outcome, self._place)

    @property
    def _place(self) -> str:
        return f"outcome {self.obligation_id} {self.status}"


def call_of(obligation: Obligation) -> OutsideCall | None:
    return None if obligation.owner_kind else getattr(obligation, "call", None)


class CallLog(Subject):
    """One agent's calls of one day that no person decided. Each day has its own keys, so that it can expire."""

    subject_kind = "log"

    asked_by = models.TextField()
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["asked_by", "created_at"], name="log_by_agent")]

    def get_absolute_url(self) -> str:
        return f"{reverse('history')}?run={self.id}"
