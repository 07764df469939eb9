"""Adding and changing accounts, and setting their passwords."""

import secrets
from collections.abc import Sequence

from django.conf import settings
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError, connection, transaction
from django.db.models import F

from agentflow.accounts.models import Account
from agentflow.accounts.roles import ROLES, roles_of
from approvals.access import groups_of
from approvals.errors import Refused
from approvals.models import Obligation
from approvals.notifications import contacts
from approvals.rules import changes
from audit.access import ROLE_PREFIX
from audit.models import SYSTEM
from audit.text import fits_column, for_column

OWNER = "owner"
"""The actor of whatever is done from the command line or from Python, by whoever holds the home."""
_TURN = int.from_bytes(b"accounts")


class AccountError(Exception):
    """The message says what to change."""


def find(name: str) -> Account:
    account = Account.objects.filter(username__iexact=name).first() if fits_column(name) else None
    if account is None:
        raise AccountError(f"There is no account named {name!r}. `agentflow user list` shows those that there are.")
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
    admin: Account | None = None,
) -> Account:
    """Without a password, it can be used only through tokens. Its roles may have to wait for admins to agree."""
    # Before it is judged: in wide letters, any name would pass, and then be stored in plain ones.
    name = Account.normalize_username(name)
    if is_reserved(name):
        raise AccountError(f"The name {name!r} is kept for the history's own use.")
    if person is not None and "agent" not in roles:
        raise AccountError("Only an agent's account has a person behind it.")
    account = Account(username=name, email=email, person=find(person) if person else None, is_sample=is_sample)
    _choose_password(account, password)
    try:
        account.full_clean(exclude=["person"], validate_unique=False, validate_constraints=False)
        with transaction.atomic():
            take_turn()
            account.save()
            _assign(account, roles, groups, True, admin)
    except ValidationError as error:
        raise AccountError(" ".join(error.messages)) from None
    except IntegrityError:
        raise AccountError(f"There is already an account named {name!r}.") from None
    return account


def set_address(account: Account, email: str) -> None:
    """For the owner only: an admin could shed the address that bars them from approving what they requested."""
    try:
        account.email = Account._meta.get_field("email").clean(email.strip(), account)
    except ValidationError as error:
        raise AccountError(" ".join(error.messages)) from None
    account.save(update_fields=["email"])


def sharing_address(account: Account) -> list[str]:
    """A caution for each other person who has it. It is allowed, since some keep an account apart for admin work."""
    persons = Account.objects.filter(is_active=True).exclude(groups__name=ROLE_PREFIX + "agent")
    if not account.email or not persons.filter(pk=account.pk).exists():
        return []
    others = persons.filter(email__iexact=account.email).exclude(pk=account.pk).order_by("username")
    return [f"{other.username} has this address too. Two accounts count as two people in a vote." for other in others]


def is_reserved(name: str) -> bool:
    return name.casefold() in (SYSTEM, OWNER)


def locked(account_id: int) -> Account:
    """As it is now, and stays until the caller's transaction ends. Take the turn first, if at all."""
    return Account.objects.select_for_update(no_key=True).get(pk=account_id)


def hold_session(account: Account) -> None:
    """Lock it, so that a request which began before a reset or a switching off cannot undo or outlive that."""
    now = locked(account.pk)
    if (now.password, now.session_epoch) != (account.password, account.session_epoch):
        raise PermissionDenied


def take_turn() -> None:
    """Until the caller's transaction ends, nobody else changes roles or groups, so what it reads stays true."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_advisory_xact_lock(%s::bigint)", [_TURN])


@transaction.atomic
def change(
    account: Account,
    *,
    roles: Sequence[str] | None = None,
    groups: Sequence[str] | None = None,
    is_active: bool | None = None,
    admin: Account | None = None,
) -> Obligation | None:
    """Replace what is given, from the account's next request on. Gives the request, if admins must agree first."""
    take_turn()
    now = Account.objects.get(pk=account.pk)
    roles, groups = roles_of(now) if roles is None else roles, groups_of(now) if groups is None else groups
    is_active = now.is_active if is_active is None else is_active
    stays_admin = is_active and "admin" in roles and "agent" not in roles
    if not stays_admin and _is_last_admin(now):
        raise AccountError(f"{now.username} is the last admin who can sign in. Make someone else an admin first.")
    waiting = _assign(now, roles, groups, is_active, admin)
    account.refresh_from_db(fields=["is_active", "session_epoch"])
    return waiting


def _is_last_admin(account: Account) -> bool:
    admins = Account.objects.filter(is_active=True, groups__name=changes.ADMINS)
    persons = admins.exclude(groups__name=ROLE_PREFIX + "agent")
    return [each.pk for each in persons if each.has_usable_password() or has_a_provider(each)] == [account.pk]


def has_a_provider(account: Account) -> bool:
    """Then it has no other way in, or it would outlive its place at the provider."""
    return bool(account.socialaccount_set.exists())  # type: ignore[attr-defined]


def kept_by_provider(account: Account) -> list[str]:
    """Of "roles" and "groups", those that its next sign-in will set again, whatever an admin has made them."""
    if (provider := settings.AGENTFLOW_OIDC) is None or not has_a_provider(account):
        return []
    return [name for name, is_kept in (("roles", provider.roles), ("groups", provider.groups_claim)) if is_kept]


def check_group_name(name: str) -> None:
    if not name or ":" in name or name != for_column(name, 150):
        raise AccountError(f"{name!r} cannot name a group: use up to 150 characters on one line, without ':'.")


def _assign(
    account: Account, roles: Sequence[str], groups: Sequence[str], is_active: bool, admin: Account | None
) -> Obligation | None:
    if unknown := [role for role in roles if role not in ROLES]:
        raise AccountError(f"There is no role {unknown[0]!r}. The roles are {', '.join(ROLES)}.")
    for group in groups:
        check_group_name(group)
    names = [*(ROLE_PREFIX + role for role in roles), *groups]
    try:
        return changes.set_groups(account, names, is_active, admin, _cautions(account, roles, admin))
    except Refused as refusal:
        raise AccountError(str(refusal)) from None


def _cautions(account: Account, roles: Sequence[str], admin: Account | None) -> list[list[str]]:
    """For the admin who must agree: the account could be another admin's second hat."""
    if account.link_shown_to:
        return [["Its password was set by a link that could be read by", "", account.link_shown_to]]
    if not account.is_claimed and "agent" not in roles:
        inviter = account.links.values_list("made_by", flat=True).first() or (admin and admin.username)
        return [["Nobody has signed in to it yet. It is invited by", "", inviter]] if inviter else []
    return []


def end_sessions(account: Account) -> None:
    Account.objects.filter(pk=account.pk).update(session_epoch=F("session_epoch") + 1)
    account.refresh_from_db(fields=["session_epoch"])


@transaction.atomic
def set_password(account: Account, password: str | None, *, link_shown_to: str = "") -> None:
    """A reset. What the holder of the old password could have set up, to go on deciding without it, ends too."""
    _choose_password(account, password)
    # Only an admin can name the Slack member to whom the buttons go.
    if locked(account.pk).link_shown_to:
        contacts.withdraw_buttons(account)
    account.link_shown_to = link_shown_to
    account.save(update_fields=["password", "link_shown_to"])
    account.tokens.exclude(made_by=OWNER).delete()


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
