"""Adding and changing accounts, and setting their passwords."""

import secrets
from collections.abc import Sequence

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from agentflow.accounts.models import Account
from agentflow.accounts.roles import ROLES, roles_of
from approvals.access import groups_of
from approvals.errors import Refused
from approvals.models import Obligation
from approvals.rules import changes
from audit.access import ROLE_PREFIX
from audit.models import SYSTEM
from audit.text import fits_column, for_column

OWNER = "owner"
"""The actor of whatever is done from the command line or from Python, by whoever holds the home."""


class AccountError(Exception):
    """The message says what to change."""


def find(name: str) -> Account:
    account = Account.objects.filter(username__iexact=name).first() if fits_column(name) else None
    if account is None:
        raise AccountError(f"There is no account named {name!r}: add it with `agentflow user add`.")
    return account


def add(
    name: str,
    roles: Sequence[str],
    groups: Sequence[str] = (),
    *,
    password: str | None = None,
    email: str = "",
    person: str | None = None,
    is_sample: bool = False,
) -> Account:
    """Without a password, it can be used only through tokens. Its roles may have to wait for admins to agree."""
    if name.casefold() in (SYSTEM, OWNER):
        raise AccountError(f"The name {name!r} is kept for the history's own use.")
    if person is not None and "agent" not in roles:
        raise AccountError("Only an agent's account has a person behind it.")
    account = Account(username=name, email=email, person=find(person) if person else None, is_sample=is_sample)
    _choose_password(account, password)
    try:
        account.full_clean(exclude=["person"], validate_unique=False, validate_constraints=False)
        with transaction.atomic():
            account.save()
            _assign(account, roles, groups, is_active=True)
    except ValidationError as error:
        raise AccountError(" ".join(error.messages)) from None
    except IntegrityError:
        raise AccountError(f"There is already an account named {name!r}.") from None
    return account


@transaction.atomic
def change(
    account: Account, *, roles: Sequence[str] | None, groups: Sequence[str] | None, is_active: bool | None
) -> Obligation | None:
    """Replace what is given, from the account's next request on. Gives the request, if admins must agree first."""
    roles, groups = roles_of(account) if roles is None else roles, groups_of(account) if groups is None else groups
    return _assign(account, roles, groups, is_active=account.is_active if is_active is None else is_active)


def _assign(account: Account, roles: Sequence[str], groups: Sequence[str], *, is_active: bool) -> Obligation | None:
    if unknown := [role for role in roles if role not in ROLES]:
        raise AccountError(f"There is no role {unknown[0]!r}. The roles are {', '.join(ROLES)}.")
    if bad := [group for group in groups if not group or ":" in group or group != for_column(group, 150)]:
        raise AccountError(f"{bad[0]!r} cannot name a group: use up to 150 characters on one line, without ':'.")
    names = [*(ROLE_PREFIX + role for role in roles), *groups]
    try:
        return changes.set_groups(account, names, is_active)
    except Refused as refusal:
        raise AccountError(str(refusal)) from None


def set_password(account: Account, password: str) -> None:
    _choose_password(account, password)
    account.save(update_fields=["password"])


def random_password() -> str:
    """About 80 bits, in letters and digits that are hard to mistake for one another."""
    return "-".join("".join(secrets.choice("abcdefghjkmnpqrstuvwxyz23456789") for _ in range(4)) for _ in range(4))


def _choose_password(account: Account, password: str | None) -> None:
    if password is not None:
        try:
            validate_password(password, account)
        except ValidationError as error:
            raise AccountError(" ".join(error.messages)) from None
    account.set_password(password)
