"""Stored secrets."""

from django.db import models
from django.urls import reverse

from audit.models import Subject


class Credential(Subject):
    """A stored secret for actions. Removing it destroys the value and keeps the row, since it has a trail."""

    subject_kind = "credential"

    name = models.TextField(unique=True)
    value_box = models.BinaryField(null=True)
    changed_at = models.DateTimeField(null=True)
    changed_by = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        permissions = [("manage_credentials", "Can store and remove credentials, and never read one")]

    def get_absolute_url(self) -> str:
        return reverse("credentials")

    @property
    def place(self) -> str:
        return f"credential {self.name}"
