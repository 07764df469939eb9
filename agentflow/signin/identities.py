"""From a provider's claims to an account. A person is (issuer, sub), and never a name or an address."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from allauth.socialaccount.app_settings import UID_MAX_LENGTH
from allauth.socialaccount.models import SocialAccount
from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import Q

from agentflow.accounts import changes, people
from agentflow.accounts.models import Account
from agentflow.accounts.roles import roles_of
from agentflow.signin import two_step
from agentflow.signin.configuration import Provider
from audit.access import ROLE_PREFIX
from audit.models import SYSTEM
from audit.text import fits_column, for_column

Claims = Mapping[str, Any]


class NotAdmitted(Exception):
    """The message is for the person who tried."""

    def __init__(self, why: str, account: Account | None = None) -> None:
        super().__init__(why)
        self.account = account


def find(provider: Provider, subject: str) -> Account | None:
    if not (0 < len(subject) <= UID_MAX_LENGTH and fits_column(subject)):
        raise NotAdmitted(f"A subject must be text of 1 to {UID_MAX_LENGTH} characters.")
    identity = SocialAccount.objects.filter(provider=provider.issuer, uid=subject).select_related("user").first()
    return identity.user if identity else None


def admit(provider: Provider, claims: Claims) -> Account:
    """The person's account, made if need be, with the groups and roles that the claims give now."""
    groups, roles = _groups(provider, claims), _roles(provider, claims)
    with changes.by(SYSTEM, "by single sign-on"):
        people.take_turn()
        account = find(provider, claims["sub"])
        if account and not account.is_active:
            raise NotAdmitted("Your account in agentflow is switched off.", account)
        if account is None and roles != []:
            account = _add(provider, claims)
        if account:
            _assign(account, groups, roles)
    # After the commit, so that someone who has lost every role loses it in open sessions and tokens too.
    if account is None or roles == []:
        raise NotAdmitted("The provider gives you no role in agentflow. Ask whoever runs it for one.", account)
    return account


@transaction.atomic
def connect(provider: Provider, account: Account, subject: str, actor: str) -> None:
    """Move an account over to the provider, or to another identity there. It is reset, and has no password."""
    people.take_turn()
    if (holder := find(provider, subject)) and holder != account:
        raise NotAdmitted(f"That subject already signs in as {holder.username}.")
    if "agent" in roles_of(account):
        raise NotAdmitted("An agent's account uses tokens, and does not sign in.")
    _end_ways_in(account)
    two_step.turn_off(account, actor)
    _connect(provider, account, subject)


@transaction.atomic
def disconnect(account: Account) -> None:
    if not people.has_a_provider(account):
        raise NotAdmitted(f"{account.username} does not use single sign-on.")
    _end_ways_in(account)
    changes.note(account, "identity.disconnected")


def _end_ways_in(account: Account) -> None:
    SocialAccount.objects.filter(user_id=account.pk).delete()
    people.set_password(account, None)


def _connect(provider: Provider, account: Account, subject: str) -> None:
    SocialAccount.objects.create(user_id=account.pk, provider=provider.issuer, uid=subject)
    changes.note(account, "identity.connected", issuer=provider.issuer, subject=subject)


def _add(provider: Provider, claims: Claims) -> Account:
    """The name and the address stay as they first were: requests bar their own people by them."""
    names = (each for name in (provider.name_claim, "email", "sub") for each in _values(claims, name))
    if (given := next(filter(str.strip, names), None)) is None:
        raise NotAdmitted("The provider gives you no name, address or subject by which to call your account.")
    name = re.sub(r"[^\w.@+-]+", "-", Account.normalize_username(given.strip()))[:150]
    email = _email(claims)
    # With a second account, they could approve their own request, or count twice towards a quorum.
    if taken := _taken(name, email):
        raise NotAdmitted(
            f"The {taken} is taken in agentflow. If that account is yours, whoever runs agentflow can connect it "
            f"to you, with the command “agentflow user connect”. They will need your subject: {claims['sub']}"
        )
    account = Account(username=name, email=email)
    account.set_unusable_password()
    account.save()
    _connect(provider, account, claims["sub"])
    return account


def _taken(name: str, email: str) -> str | None:
    if people.is_reserved(name) or Account.objects.filter(username__iexact=name).exists():
        return f"name {name}"
    others = Account.objects.filter(is_active=True).exclude(groups__name=ROLE_PREFIX + "agent")
    if email and others.filter(Q(email__iexact=email) | Q(username__iexact=email)).exists():
        return f"address {email}"
    return None


def _email(claims: Claims) -> str:
    if str(claims.get("email_verified")).lower() != "false":
        for address in _values(claims, "email"):
            with suppress(ValidationError):
                validate_email(address)
                return address if len(address) <= 254 and fits_column(address) else ""
    return ""


def _assign(account: Account, groups: list[str] | None, roles: list[str] | None) -> None:
    """It waits for no second admin: the provider is the authority, and a loss must take effect at once."""
    names = {*(groups or ()), *(ROLE_PREFIX + role for role in roles or ())}
    Group.objects.bulk_create([Group(name=name) for name in sorted(names)], ignore_conflicts=True)
    # What admins keep is not written back: a change that one of them approves meanwhile does not wait for the turn.
    for held in account.groups.exclude(name__in=names):
        if (roles if held.name.startswith(ROLE_PREFIX) else groups) is not None:
            account.groups.remove(held)
    account.groups.add(*Group.objects.filter(name__in=names))


def _groups(provider: Provider, claims: Claims) -> list[str] | None:
    if provider.groups_claim is None:
        return None
    values = _values(claims, provider.groups_claim)
    if provider.groups:
        return [group for group, givers in provider.groups.items() if not givers.isdisjoint(values)]
    # With a colon, a group at the provider could be one of our roles.
    return [each for each in values if each and ":" not in each and each == for_column(each, 150)]


def _roles(provider: Provider, claims: Claims) -> list[str] | None:
    if not provider.roles:
        return None
    values = _values(claims, provider.roles_claim)
    return [role for role, givers in provider.roles.items() if not givers.isdisjoint(values)]


def _values(claims: Claims, name: str) -> list[str]:
    """A claim's texts. Its name may hold dots, as an address does, or be a path such as `realm_access.roles`."""
    found: Any = claims.get(name)
    if found is None:
        found = claims
        for part in name.split("."):
            found = found.get(part) if isinstance(found, Mapping) else None
    return [str(each) for each in (found if isinstance(found, list) else [found]) if type(each) in (str, int)]
