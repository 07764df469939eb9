"""Sums kept ahead of time, so that a chart reads a row for each bar and never the rows that it counts."""

from django.db import models

LONGEST_PART = 200
"""In characters. A longer name is cut short, since it might not fit the index."""


class Measure(models.TextChoices):
    """What a sum is of. That decides what its `part` is, and the names of its `amounts`."""

    RUNS = "runs", "Events of runs, by what happened"
    OUTCOMES = "outcomes", "Approvals, by how they ended"
    DECISIONS = "decisions", "Time to decision"
    SPEND = "spend", "Lines of the ledger of costs"
    STEP = "step", "Step time"
    CALL = "call", "Call time"
    LAG = "lag", "Queue lag"


TIMES = (Measure.DECISIONS, Measure.STEP, Measure.CALL, Measure.LAG)
ALL = "*"
"""In place of a workflow. A sum of `TIMES` has many bins, so these are also kept added up over all workflows."""
EVER = 0
"""In place of a span: since the installation began."""


class Sum(models.Model):
    """One measure of one workflow, over one span of time."""

    pk = models.CompositePrimaryKey("span", "measure", "part", "start", "workflow")
    span = models.IntegerField(help_text="In seconds.")
    measure = models.TextField(choices=Measure)
    part = models.TextField(help_text="A step, some groups or a model. Blank for the whole.")
    start = models.DateTimeField()
    workflow = models.TextField(help_text="Blank for requests that belong to no run.")
    amounts = models.JSONField(help_text="Whole numbers by name. Of times, how many fell into each bin.")
    slowest = models.JSONField(help_text="Of timings, the longest few: seconds, run, step and time.")
    lowest = models.BigIntegerField(null=True, help_text="Of the counted events' ids, by which they are found again.")
    highest = models.BigIntegerField(null=True)

    class Meta:
        default_permissions = ()


class Report(models.Model):
    """Timings that a worker has handed in. Workers only insert, so none waits for another, or for a scheduler."""

    sums = models.JSONField()

    class Meta:
        default_permissions = ()


class Progress(models.Model):
    """One row, locked by whoever adds to the sums."""

    id = models.SmallIntegerField(primary_key=True)
    through = models.BigIntegerField(default=0, help_text="The id of the last event that has been read.")
    gaps = models.JSONField(default=list, help_text="Ids that were passed over, and whose events may yet commit.")
    hinted_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
