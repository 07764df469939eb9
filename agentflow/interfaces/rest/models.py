"""The answers that are kept for requests with an Idempotency-Key."""

from django.db import models

from audit.models import Keyring


class Reply(models.Model):
    """It lies under the keys of the run or obligation that it describes, so that erasing those erases it too."""

    fingerprint = models.BinaryField(primary_key=True, help_text="Of the account, the route and the key.")
    body_fingerprint = models.BinaryField()
    keyring = models.ForeignKey(Keyring, on_delete=models.PROTECT, related_name="+", db_index=False)
    answer_box = models.BinaryField()
    created_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["created_at"], name="reply_by_age")]

    @property
    def place(self) -> str:
        return f"reply {bytes(self.fingerprint).hex()}"
