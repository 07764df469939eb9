"""The policy's row, and the running totals."""

from uuid import UUID

from django.db import models
from django.urls import reverse

from audit.models import Subject

POLICY_ID = UUID(int=1)


class Policy(Subject):
    """The only one. Each version of its document is an event on its trail, and so can never change."""

    subject_kind = "policy"

    version = models.IntegerField(default=0)
    stamp = models.UUIDField(null=True, help_text="New with each version. Unlike its number, not reused by a restore.")

    class Meta:
        default_permissions = ()
        permissions = [("read_rules", "Can read the rules"), ("change_rules", "Can change the rules")]
        constraints = [models.CheckConstraint(name="one_policy", condition=models.Q(id=POLICY_ID))]

    def get_absolute_url(self) -> str:
        return reverse("rules")


class Tally(models.Model):
    """One running total, for one value of its label, on one day."""

    key = models.TextField(primary_key=True, help_text="A fingerprint, from which the label cannot be guessed.")
    day = models.DateField(db_index=True)
    sum_box = models.BinaryField()

    class Meta:
        default_permissions = ()


class Share(models.Model):
    """What one call has added to a tally."""

    tally = models.ForeignKey(Tally, on_delete=models.CASCADE, related_name="+")
    holder = models.UUIDField(db_index=True, help_text="The obligation, or the effect if nobody was asked.")
    amount_box = models.BinaryField()
    is_given_back = models.BooleanField(default=False, help_text="The next call to be counted takes it off the sum.")

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["tally"], name="share_given_back", condition=models.Q(is_given_back=True))]
