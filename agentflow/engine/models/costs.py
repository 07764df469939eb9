"""The ledger of costs, and budgets."""

from django.contrib.postgres.fields import ArrayField
from django.db import models

from agentflow.engine.models.effects import Effect
from agentflow.engine.models.runs import Run
from approvals.models import Obligation


class CostOutcome(models.TextChoices):
    DONE = "done"
    FAILED = "failed"
    CUT_OFF = "cut_off"
    LOST = "lost"
    LATE = "late"


class Cost(models.Model):
    """A line of the ledger: one request to a model, or one cost that an action reported. NULL is unknown."""

    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="costs")
    effect = models.ForeignKey(Effect, on_delete=models.PROTECT, related_name="+", db_index=False)
    action = models.TextField()
    attempt = models.IntegerField()
    seq = models.IntegerField(help_text="The event that holds a copy.")
    at = models.DateTimeField(db_index=True)
    outcome = models.TextField(choices=CostOutcome)
    model = models.TextField(blank=True)
    prompt_version = models.TextField(blank=True)
    input_tokens = models.BigIntegerField(null=True)
    output_tokens = models.BigIntegerField(null=True)
    cache_read_tokens = models.BigIntegerField(null=True)
    cache_write_tokens = models.BigIntegerField(null=True)
    latency_ms = models.IntegerField(null=True)
    usd = models.DecimalField(max_digits=28, decimal_places=12, null=True)
    tallies = ArrayField(models.TextField(), help_text="The names of those that it counts towards.")

    class Meta:
        default_permissions = ()


class BudgetRequest(models.Model):
    """A request to spend more. Limits are decimals as text, by what they limit."""

    obligation = models.OneToOneField(
        Obligation, primary_key=True, on_delete=models.PROTECT, related_name="budget_request"
    )
    before = models.JSONField()
    offered = models.JSONField()

    class Meta:
        default_permissions = ()

    @property
    def limits(self) -> dict[str, str]:
        limits: dict[str, str] = self.offered if self.obligation.status == "approved" else self.before
        return limits


class Tally(models.Model):
    """What has been spent under one budget. A trigger on the ledger keeps it, so that a check sums nothing."""

    name = models.TextField(primary_key=True)
    usd = models.DecimalField(max_digits=40, decimal_places=12, default=0)
    tokens = models.BigIntegerField(default=0)
    most_usd = models.DecimalField(max_digits=28, decimal_places=12, null=True, help_text="Of any one call.")
    most_tokens = models.BigIntegerField(null=True)
    unpriced = models.IntegerField(default=0, help_text="Calls that were answered, at an unknown price.")
    unmeasured = models.IntegerField(default=0, help_text="Calls that were answered, in an unknown number of tokens.")
    unanswered = models.IntegerField(default=0, help_text="Calls that got no answer, and may have been billed.")
    request = models.ForeignKey(BudgetRequest, null=True, on_delete=models.PROTECT, related_name="+", db_index=False)

    class Meta:
        default_permissions = ()
