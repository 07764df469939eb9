"""What the throttle remembers. Identities and authenticators are in django-allauth's tables."""

from django.db import models


class Tally(models.Model):
    """Recent failures under one limit. Each moves `clear_at` further off."""

    key = models.CharField(primary_key=True, max_length=64)
    """An HMAC, since what was typed as a name may be a password."""
    clear_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()
