"""Who is asking. Every app checks access through `django.contrib.auth` alone."""

from django.contrib.auth.models import AbstractUser
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest

Account = AbstractUser

ROLE_PREFIX = "role:"
"""Roles are Django groups too. This tells them from groups of reviewers."""


def account_of(request: HttpRequest, needing: str | None = None) -> Account:
    """The signed-in account, which must have the permission `needing`."""
    account = request.user
    if not isinstance(account, AbstractUser) or (needing is not None and not account.has_perm(needing)):
        raise PermissionDenied
    return account
