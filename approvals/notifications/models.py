"""Where messages go, whom they reach, and the outbox."""

import uuid
from functools import cached_property
from typing import Any

from django.conf import settings
from django.db import models
from django.urls import reverse

from approvals.models import Obligation
from audit.models import Subject


class Medium(models.TextChoices):
    MAIL = "mail"
    SLACK = "slack"
    WEBHOOK = "webhook"
    DEMO = "demo", "The demo's mail"


class Channel(Subject):
    """A way out. It is switched off rather than deleted, since it has a trail."""

    subject_kind = "channel"

    medium = models.TextField(choices=Medium)
    is_on = models.BooleanField(default=True)
    options_box = models.BinaryField(null=True)
    quiet_until = models.DateTimeField(null=True, help_text="As its Retry-After asked.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["medium"], condition=~models.Q(medium="webhook"), name="one_channel_each")
        ]

    def get_absolute_url(self) -> str:
        return reverse("channel", args=[self.id])

    @cached_property
    def options(self) -> dict[str, Any]:
        """Its address and its secrets."""
        return self.cipher.read(self.options_box, f"channel {self.id}") or {}


class Contact(Subject):
    """Where one person is reached, which an admin sets, and how, which they choose."""

    subject_kind = "contact"

    account = models.OneToOneField(settings.AUTH_USER_MODEL, on_delete=models.PROTECT, related_name="+")
    # Apart from the account's own, which bars its owner from requests made for them and so must stay as it is.
    address = models.TextField(blank=True)
    slack_id = models.TextField(blank=True)
    slack_consent = models.TextField(blank=True, help_text="To which member id and Slack app the person has agreed.")
    by_mail = models.BooleanField(default=True)
    by_slack = models.BooleanField(default=True)
    digest_hour = models.SmallIntegerField(null=True)
    zone = models.TextField(default="UTC")
    digest_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["slack_id"], condition=~models.Q(slack_id=""), name="one_account_a_slack_id"
            )
        ]

    def get_absolute_url(self) -> str:
        return reverse("contact", args=[self.account_id])

    def address_on(self, medium: str) -> str:
        if medium == Medium.DEMO:
            return f"{self.account_id}@demo.invalid"
        return self.slack_id if medium == Medium.SLACK else self.address or self.account.email

    def is_reached_by(self, medium: str) -> bool:
        return bool(self.address_on(medium)) and (self.by_slack if medium == Medium.SLACK else self.by_mail)


class Proposal(models.Model):
    """A channel's options while they wait for a second admin. The request itself shows no secret."""

    obligation = models.OneToOneField(Obligation, on_delete=models.CASCADE, primary_key=True, related_name="+")
    options_box = models.BinaryField()

    class Meta:
        default_permissions = ()


class Notice(models.Model):
    """A happening that has yet to be turned into deliveries. It commits with the change that it is about."""

    obligation = models.ForeignKey(Obligation, on_delete=models.CASCADE, related_name="+", db_index=False)
    what = models.TextField()
    revision = models.IntegerField()
    stage = models.SmallIntegerField()
    at = models.DateTimeField()

    class Meta:
        default_permissions = ()


class State(models.TextChoices):
    PENDING = "pending"
    SENT = "sent"
    SKIPPED = "skipped"
    FAILED = "failed"


RAISED, CLEARED = ALERTS = ("alert.raised", "alert.cleared")
"""The `what` of an alert's two messages. The second `replaces` the first."""


class Delivery(models.Model):
    """One message on one channel. Its words are worked out when it is sent, and its id is the same in each attempt."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    channel = models.ForeignKey(Channel, on_delete=models.PROTECT, related_name="+", db_index=False)
    what = models.TextField(help_text="A happening, or `digest`, `update`, `refusal` or `test`.")
    account = models.ForeignKey(settings.AUTH_USER_MODEL, null=True, on_delete=models.CASCADE, related_name="+")
    obligation = models.ForeignKey(Obligation, null=True, on_delete=models.CASCADE, related_name="+")
    revision = models.IntegerField(default=0)
    stage = models.SmallIntegerField(default=0)
    replaces = models.ForeignKey("self", null=True, on_delete=models.CASCADE, related_name="+")
    state = models.TextField(choices=State, default=State.PENDING)
    created_at = models.DateTimeField()
    due_at = models.DateTimeField(help_text="Of the next attempt. While one is under way, the end of its lease.")
    lease = models.UUIDField(null=True)
    attempts = models.IntegerField(default=0)
    error = models.TextField(blank=True)
    posted = models.JSONField(null=True, help_text="How Slack names the message, for updating it.")
    words_box = models.BinaryField(null=True, help_text="A refusal, or the demo's copy of a mail.")

    class Meta:
        default_permissions = ()
        indexes = [
            models.Index(fields=["channel", "due_at"], name="delivery_due", condition=models.Q(state="pending")),
            models.Index(fields=["created_at"], name="delivery_in_trouble", condition=~models.Q(error="")),
        ]

    @property
    def words(self) -> Any:
        return self.channel.cipher.read(self.words_box, f"delivery {self.id}")

    def keep(self, words: object) -> None:
        self.words_box = self.channel.cipher.write(words, f"delivery {self.id}")
