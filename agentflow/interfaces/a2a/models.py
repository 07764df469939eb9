"""What callers have sent by A2A."""

from functools import cached_property
from typing import Any

from django.db import models

from agentflow.engine.models import Run


class Received(models.Model):
    """One message, under its run's keys. A run is a task if it has one."""

    fingerprint = models.BinaryField(primary_key=True, help_text="Of the account and the message's id.")
    run = models.ForeignKey(Run, on_delete=models.PROTECT, related_name="received")
    context = models.BinaryField(null=True, db_index=True, help_text="Of a task's first: its context's fingerprint.")
    message_box = models.BinaryField()
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()

    @cached_property
    def message(self) -> dict[str, Any]:
        """As it came, but with its task's and its context's ids, and without the content of files."""
        message: dict[str, Any] = self.run.cipher.read(self.message_box, self.place)
        return message

    @property
    def place(self) -> str:
        return f"received {bytes(self.fingerprint).hex()}"
