"""Accounts, and the tokens by which programs act as them."""

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models.functions import Lower


class Account(AbstractUser):
    person = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="agents", help_text="Who stands behind an agent."
    )
    is_sample = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        permissions = [("manage_accounts", "Can manage people and tokens")]
        constraints = [models.UniqueConstraint(Lower("username"), name="account_name_in_any_case")]

    @property
    def behind(self) -> list[str]:
        return [self.person.username] if self.person else []


class Token(models.Model):
    """Only a digest is stored. A token is 256 random bits, so a slow hash would add nothing."""

    account = models.ForeignKey(Account, on_delete=models.CASCADE, related_name="tokens")
    digest = models.BinaryField(unique=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        default_permissions = ()
