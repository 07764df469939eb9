"""Who is asking. Every app checks access through `django.contrib.auth` alone."""

from datetime import datetime
from typing import Any, cast

from django.contrib.auth import get_backends
from django.contrib.auth.models import AbstractUser
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest
from django.urls import reverse

Account = AbstractUser

READ_HISTORY = "audit.read_history"

ROLE_PREFIX = "role:"
"""Roles are Django groups too. This tells them from groups of reviewers."""

SIGNED_IN_AT = "signed in at"
"""In a session, the moment at which its person last proved who they are."""


def account_of(request: HttpRequest, needing: str | None = None) -> Account:
    """The signed-in account, which must have the permission `needing`."""
    account = request.user
    if not isinstance(account, AbstractUser) or (needing is not None and not account.has_perm(needing)):
        raise PermissionDenied
    return account


def group_names(account: Account) -> list[str]:
    """As of when the account was loaded, if its backend loaded them along with it."""
    loaded: list[str] | None = getattr(account, "group_names", None)
    return list(account.groups.order_by("name").values_list("name", flat=True)) if loaded is None else loaded


def as_it_is_now(account: Account) -> Account | None:
    """None if it has been switched off."""
    return cast(Account | None, get_backends()[0].get_user(account.pk))


def provenance(account: Account) -> dict[str, Any]:
    """For an event's data: the token that was used, or who else could have chosen the account's password."""
    return dict(getattr(account, "provenance", {}))


def signed_in_at(request: HttpRequest) -> datetime | None:
    """By the database's clock. None if it is not known, as when an identity provider does not say."""
    written = request.session.get(SIGNED_IN_AT)
    return datetime.fromisoformat(written) if written else None


def sign_in_again(then: str, back: str = "") -> str:
    """The address that renews `signed_in_at` and leads on to `then`. So does giving up, unless `back` is given."""
    return reverse("sign-in-again", query={"next": then} | ({"back": back} if back else {}))
