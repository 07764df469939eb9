"""A schedule: what to start, when, and at whose request."""

from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any

from django.contrib.postgres.fields import ArrayField
from django.db import models
from django.db.models import Q, QuerySet
from django.urls import reverse

from agentflow.engine.models import Run
from agentflow.schedules.times import Times
from audit.models import Event, Subject

MADE, CHANGED, RESUMED = "schedule.made", "schedule.changed", "schedule.resumed"
_TERMS = ("name", "workflow", "version", "cron", "zone", "overlaps", "catches_up", "input_by", "requested_by", "barred")


class Schedule(Subject):
    """Removing it destroys its input and keeps the row, since it has a trail. No event holds the input."""

    subject_kind = "schedule"

    name = models.TextField()
    workflow = models.TextField()
    version = models.IntegerField(help_text="The one that its input was checked against.")
    cron = models.TextField()
    zone = models.TextField()
    overlaps = models.BooleanField(help_text="Whether a run starts while an earlier one is unfinished.")
    catches_up = models.BooleanField(help_text="Whether the latest time that an outage missed is started late.")
    input_box = models.BinaryField(null=True)
    input_by = models.TextField(help_text="Who gave the input, and so may read it.")
    requested_by = models.TextField(help_text="Who last made, changed or resumed it. It runs on their right.")
    barred = ArrayField(models.TextField(), help_text="All who ever did. They may not decide its runs' approvals.")
    revision = models.IntegerField(default=1)

    next_at = models.DateTimeField(null=True)
    reached = models.DateTimeField(help_text="No moment up to this one is due again, even if the clock is set back.")
    paused_by = models.TextField(blank=True)
    mishap = models.TextField(blank=True, help_text="What went amiss the last time that it was due.")
    removed_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["name"], name="schedule_name", condition=Q(removed_at=None)),
            models.CheckConstraint(
                name="schedule_due_only_while_on", condition=Q(next_at=None) | Q(paused_by="", removed_at=None)
            ),
            models.CheckConstraint(
                name="schedule_has_input_until_removed", condition=Q(removed_at=None) ^ Q(input_box=None)
            ),
        ]

    def get_absolute_url(self) -> str:
        return f"{reverse('history')}?run={self.id}" if self.removed_at else reverse("schedule", args=[self.id])

    @property
    def times(self) -> Times:
        return Times(self.cron, self.zone)

    @property
    def actor(self) -> str:
        """Who its runs are started by. No account's name has a colon."""
        return f"schedule:{self.name}"

    @property
    def runs(self) -> QuerySet[Run]:
        """Newest first."""
        own = Run.objects.filter(started_by=self.actor, parent=None, forked_from=None, rolls_back=None)
        return own.filter(workflow=self.workflow).order_by("-created_at", "-id")

    @property
    def terms(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _TERMS}

    def next_times(self, count: int) -> list[datetime]:
        return [self.next_at, *islice(self.times.after(self.next_at), count - 1)] if self.next_at else []

    def go_on_from(self, now: datetime) -> None:
        self.reached = max(self.reached, now)
        self.next_at = None if self.paused_by else next(self.times.after(self.reached), None)

    def disagreements(self) -> Iterator[tuple[int, str]]:
        last = Event.objects.filter(trail=self.id, kind__in=[MADE, CHANGED, RESUMED]).order_by("seq").last()
        if last and any(last.read(self.cipher).data[name] != value for name, value in self.terms.items()):
            yield last.seq, "is not what the stored schedule says: that was changed."


def existing() -> QuerySet[Schedule]:
    return Schedule.objects.filter(removed_at=None).select_related("keyring").order_by("name")
