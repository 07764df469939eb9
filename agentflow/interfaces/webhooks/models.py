"""The deliveries that have been acted on."""

from django.db import models


class Delivery(models.Model):
    """Kept for good: some senders sign no time, so only this row stops a replay, however late."""

    fingerprint = models.BinaryField(primary_key=True, help_text="Of the webhook's name and the delivery's id.")
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
