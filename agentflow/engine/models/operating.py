"""What operators watch and set: processes, stops, limits, and the calls that a restore has forgotten."""

import uuid

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q

from agentflow.engine.models.effects import Effect


class Process(models.Model):
    """A worker or a scheduler, as of its last heartbeat."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    role = models.TextField()
    name = models.TextField()
    workflows = ArrayField(models.TextField(), default=list)
    actions = ArrayField(models.TextField(), default=list)
    busy = models.IntegerField(default=0)
    threads = models.IntegerField(default=0)
    # Under its own name, the column would shadow a run's in `statements.CLAIMABLE`.
    version = models.TextField(blank=True, db_default="", db_column="agentflow_version", help_text="Of agentflow.")
    release = models.TextField(blank=True, db_default="", help_text="AGENTFLOW_RELEASE.")
    queues = ArrayField(models.TextField(), default=list, db_default=[], help_text="Those it serves; none means all.")
    witness = models.TextField(blank=True, db_default="", help_text="Equal for processes that share a witness folder.")
    started_at = models.DateTimeField()
    seen_at = models.DateTimeField()
    hearing = models.BooleanField(default=False, help_text="A message from the queue has reached it lately.")

    class Meta:
        default_permissions = ()

    @property
    def workflow_versions(self) -> list[tuple[str, int]]:
        """`workflows`, which has each as `name:version`, in order."""
        return sorted((name, int(version)) for name, _, version in (each.rpartition(":") for each in self.workflows))


class Stop(models.Model):
    """One use of the stop switch. With neither a workflow nor an action, it covers everything."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    workflow = models.TextField(blank=True)
    action = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    is_for_restore = models.BooleanField(default=False)
    placed_by = models.TextField()
    placed_at = models.DateTimeField()
    lifted_by = models.TextField(blank=True)
    lifted_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        permissions = [
            ("stop_calls", "Can turn the stop switch on and off"),
            ("settle_restores", "Can settle what a restored database has forgotten, and let calls start again"),
        ]
        constraints = [
            models.CheckConstraint(name="stop_covers_one_thing", condition=Q(workflow="") | Q(action="")),
            models.UniqueConstraint(
                fields=["workflow", "action", "is_for_restore"], name="stop_in_force", condition=Q(lifted_at=None)
            ),
        ]

    @property
    def covers(self) -> str:
        if self.action:
            return f"the action {self.action}"
        return f"the workflow {self.workflow}" if self.workflow else "everything"


class ForgottenCall(models.Model):
    """A writing call that the witness saw start, and that a restored database knows nothing of."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    stop = models.ForeignKey(Stop, on_delete=models.PROTECT, related_name="forgotten")
    marks = ArrayField(models.TextField(), help_text="One for each of the witness's notes of an attempt.")
    run_id = models.UUIDField(help_text="The run may be forgotten too.")
    effect_id = models.UUIDField()
    ordinal = models.IntegerField()
    workflow = models.TextField()
    action = models.TextField()
    action_version = models.IntegerField()
    call = models.TextField(db_index=True, help_text="The fingerprint of its action and arguments.")
    place = models.TextField(db_index=True, help_text="The fingerprint of its action, and of what its run stands for.")
    once = models.BinaryField(null=True, db_index=True)
    started_at = models.DateTimeField()
    word = models.TextField(blank=True, help_text="What its worker told the witness: `done`, `nothing`, or no word.")

    happened = models.BooleanField(null=True)
    settled_by = models.TextField(blank=True)
    settled_at = models.DateTimeField(null=True)
    is_repeatable = models.BooleanField(default=False, help_text="An operator has let another run make the same call.")
    taken_by = models.ForeignKey(Effect, null=True, on_delete=models.PROTECT, related_name="+")

    class Meta:
        default_permissions = ()

    @property
    def key(self) -> str:
        return f"{self.run_id}-{self.ordinal}"


class StoredLimit(models.Model):
    """The limit on one workflow or action. Whoever would pass it locks this row, after any other lock."""

    kind = models.TextField()
    name = models.TextField()
    declared = models.JSONField(default=dict, help_text="The code's, as a worker last saw it. Schedulers load no code.")
    chosen = models.JSONField(null=True, help_text="An operator's, which takes its place.")
    chosen_by = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="limit_place")]


class Passage(models.Model):
    """One start under a limit's rate, kept for as long as it counts."""

    limit = models.ForeignKey(StoredLimit, on_delete=models.CASCADE, related_name="passages", db_index=False)
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["limit", "at"], name="passage_by_time")]
