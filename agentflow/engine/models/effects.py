"""The world: the record of each call, and the business keys that calls hold."""

import uuid
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils.functional import cached_property

from agentflow.engine.models.runs import Run
from agentflow.engine.statuses import EffectStatus
from approvals.models import Obligation


class Effect(models.Model):
    """The record of making one call. It is committed before each attempt and after it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="effects", db_index=False)
    ordinal = models.IntegerField()
    step = models.TextField()
    action = models.TextField()
    action_version = models.IntegerField()
    read_only = models.BooleanField()
    metered = models.BooleanField(default=False, db_default=False)
    arguments_box = models.BinaryField()
    once = models.BinaryField(null=True, help_text="The fingerprint of its business key.")
    approval = models.ForeignKey(Obligation, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)
    doubt = models.ForeignKey(Obligation, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)
    undoes = models.ForeignKey("self", null=True, on_delete=models.PROTECT, related_name="+", db_index=False)

    status = models.TextField(choices=EffectStatus, default=EffectStatus.INTENDED)
    attempts = models.IntegerField(default=0)
    unmade = models.IntegerField(default=0, db_default=0, help_text="Attempts that a stalled worker did not make.")
    in_flight = models.BooleanField(default=False, help_text="An attempt has started, and nothing is known of its end.")
    uncertain = models.BooleanField(default=False, help_text="Some attempt ended with an unknown outcome.")
    reconciling = models.BooleanField(default=False, help_text="The world is being asked whether it happened.")
    decision_box = models.BinaryField(null=True)
    outcome_box = models.BinaryField(null=True, help_text="The result, or the cause and message of the last error.")

    created_at = models.DateTimeField()
    started_at = models.DateTimeField(null=True)
    lands_by = models.DateTimeField(null=True, help_text="When the last attempt's timeout ends.")
    finished_at = models.DateTimeField(null=True)

    was_limited = False
    """Not stored: this process has started an attempt at it under a limit."""

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["run", "ordinal"], name="effect_place"),
            models.CheckConstraint(name="effect_status", condition=Q(status__in=EffectStatus.values)),
            models.CheckConstraint(
                name="uncertain_effect_fails_only_by_a_person",
                condition=~Q(uncertain=True, doubt__isnull=True, status__in=["intended", "failed", "dropped"]),
            ),
        ]

    @property
    def key(self) -> str:
        """The idempotency key. It never depends on the arguments, nor on anything that a model made up."""
        return f"{self.run_id}-{self.ordinal}"

    def place(self, what: str) -> str:
        return f"{what} of effect {self.ordinal}"

    @cached_property
    def encoded_arguments(self) -> bytes:
        return self.run.cipher.decrypt(self.arguments_box, self.place("arguments"))

    @property
    def decision(self) -> dict[str, Any] | None:
        decision: dict[str, Any] | None = self.run.cipher.read(self.decision_box, self.place("decision"))
        return decision

    @property
    def outcome(self) -> dict[str, Any]:
        return self.run.cipher.read(self.outcome_box, self.place("outcome")) or {}


class OnceKey(models.Model):
    """A business key, held by the one effect that may use it. It is let go only if that effect surely never ran."""

    fingerprint = models.BinaryField(primary_key=True)
    effect = models.ForeignKey(Effect, on_delete=models.PROTECT, related_name="+", db_index=False)

    class Meta:
        default_permissions = ()
