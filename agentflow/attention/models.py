"""Short lists that triggers keep, so that no look at what needs attention reads the big tables. And the alerts."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from agentflow.engine.models import Effect, Run
from approvals.models import Obligation


class Failure(models.Model):
    """A run, for as long as it is failed. If it fails again, it gets a new row."""

    run = models.OneToOneField(Run, on_delete=models.DO_NOTHING, related_name="+", db_constraint=False)
    workflow = models.TextField()
    step = models.TextField()
    cause = models.TextField()
    at = models.DateTimeField()
    group = models.TextField(db_default="", help_text="The fingerprint of its error. Empty until that has been read.")

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["group", "id"], name="failure_by_group")]


class ApprovedCall(models.Model):
    """A call, for as long as it is approved and no attempt at it is under way."""

    effect = models.OneToOneField(
        Effect, primary_key=True, on_delete=models.DO_NOTHING, related_name="+", db_constraint=False
    )
    run = models.ForeignKey(Run, on_delete=models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False)
    approval = models.ForeignKey(
        Obligation, on_delete=models.DO_NOTHING, related_name="+", db_constraint=False, db_index=False
    )
    action = models.TextField()
    since = models.DateTimeField()
    is_read = models.BooleanField(db_default=False, help_text="Its request has been opened, to learn when it lapses.")
    lapses_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()


class Seen(models.Model):
    """How far an operator has taken note of what cannot be mended any more."""

    kind = models.TextField(primary_key=True)
    through = models.DateTimeField()

    class Meta:
        default_permissions = ()


class Alert(models.Model):
    """A line that people have been told of, or will be if it lasts."""

    key = models.TextField(primary_key=True)
    is_raised = models.BooleanField(default=False)
    turning_since = models.DateTimeField(null=True, help_text="Since when the line has differed from what was told.")
    words = models.JSONField(default=dict, help_text="What was said of it: counts, and names from the code.")
    deliveries = ArrayField(models.UUIDField(), default=list, help_text="Those that raised it.")

    class Meta:
        default_permissions = ()


class Watch(models.Model):
    """One row. Whoever moves `began_at` on has the next round of looking for alerts."""

    id = models.SmallIntegerField(primary_key=True)
    began_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
