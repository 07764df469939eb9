"""Accounts, the tokens by which programs act as them, links that set a password, and changes not yet in the history."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib.auth import hashers
from django.contrib.auth.models import AbstractUser
from django.contrib.postgres.fields import ArrayField
from django.db import models, transaction
from django.db.models.functions import Lower
from django.urls import reverse
from django.utils.crypto import salted_hmac

from audit.clock import Now
from audit.database import acting
from audit.models import SYSTEM


class Account(AbstractUser):
    person = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="agents", help_text="Who stands behind an agent."
    )
    is_sample = models.BooleanField(default=False)
    session_epoch = models.IntegerField(
        default=0, db_default=0, help_text="A trigger raises it at each switching off, and lets nothing lower it."
    )
    link_shown_to = models.TextField(
        blank=True, default="", db_default="", help_text="Who saw the last link by which the password was set."
    )

    token: "Token | None" = None
    """The one by which it was found, if it was."""

    class Meta:
        default_permissions = ()
        permissions = [("manage_accounts", "Can manage people and tokens")]
        constraints = [models.UniqueConstraint(Lower("username"), name="account_name_in_any_case")]

    def get_absolute_url(self) -> str:
        return reverse("person", args=[self.pk])

    @property
    def behind(self) -> list[str]:
        return [self.person.username] if self.person else []

    @property
    def is_claimed(self) -> bool:
        """Whether a person has a way in. An agent's account has none, and nor has one whose invitation is open."""
        return self.has_usable_password() or self.last_login is not None

    @property
    def provenance(self) -> dict[str, Any]:
        """Both where both apply: whoever chose the password could also have made the token."""
        by_token = {"token": self.token.pk, "token_made_by": self.token.made_by} if self.token else {}
        return by_token | ({"password_link_shown_to": self.link_shown_to} if self.link_shown_to else {})

    def get_session_auth_hash(self) -> str:
        return self._in_this_epoch(super().get_session_auth_hash(), settings.SECRET_KEY)

    def get_session_auth_fallback_hash(self) -> Iterator[str]:
        for plain, secret in zip(super().get_session_auth_fallback_hash(), settings.SECRET_KEY_FALLBACKS, strict=True):
            yield self._in_this_epoch(plain, secret)

    def _in_this_epoch(self, plain: str, secret: str | bytes) -> str:
        if not self.session_epoch:
            return plain
        return salted_hmac(f"session epoch {self.session_epoch}", plain, secret, algorithm="sha256").hexdigest()

    def check_password(self, raw_password: str | None) -> bool:
        """As Django's, but the history is told that a newer hash is no new password of a stranger's."""

        def hash_again(password: str) -> None:
            with transaction.atomic():
                acting.declare(SYSTEM, "the same password, under a stronger hash")
                # Unless it has been reset meanwhile.
                unchanged = Account.objects.filter(pk=self.pk, password=self.password)
                self.password = hashers.make_password(password)
                unchanged.update(password=self.password)

        return hashers.check_password(raw_password, self.password, hash_again)


class Token(models.Model):
    """Only a digest is stored. A token is 256 random bits, so a slow hash would add nothing."""

    account = models.ForeignKey(Account, on_delete=models.CASCADE, related_name="tokens")
    digest = models.BinaryField(unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    label = models.TextField(blank=True, db_default="")
    made_by = models.TextField(db_default="owner")
    scopes = ArrayField(models.TextField(), null=True, help_text="Null for all, including those of later versions.")
    expires_at = models.DateTimeField(null=True)
    last_used_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()

    def allows(self, scope: str | None) -> bool:
        return self.scopes is None or scope in self.scopes


class PasswordLink(models.Model):
    """An invitation or a reset. A trigger deletes it when the password changes, which is what makes it single-use."""

    account = models.ForeignKey(Account, on_delete=models.CASCADE, related_name="links")
    digest = models.BinaryField(unique=True)
    made_by = models.TextField()
    mailed_to = models.TextField(blank=True, help_text="Empty if it was shown to its maker.")
    created_at = models.DateTimeField(db_default=Now())
    expires_at = models.DateTimeField()

    class Meta:
        default_permissions = ()


class Change(models.Model):
    """What a trigger has noted, until it is an event. SQL cannot append one, since it has no key."""

    account_id = models.BigIntegerField(null=True, help_text="Whose journal; null for the installation's.")
    username = models.TextField()
    kind = models.TextField()
    about = models.TextField()
    data = models.JSONField()
    actor = models.TextField()
    way = models.TextField()
    at = models.DateTimeField()
    transaction = models.BigIntegerField()

    class Meta:
        default_permissions = ()
