"""Invitations and resets: links that set a password, once. Whoever sees one could use it, so the history says who."""

import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q, QuerySet
from django.urls import reverse

from agentflow.accounts import changes, people, tokens
from agentflow.accounts.models import Account, PasswordLink
from agentflow.accounts.people import OWNER, AccountError
from agentflow.accounts.roles import roles_of
from approvals.notifications import letters, wording
from approvals.notifications.changes import need_a_second_admin
from approvals.notifications.models import Contact, Delivery, Medium, State
from approvals.rules.changes import ADMINS
from audit import clock
from audit.clock import Now
from audit.models import Event

INVITATION_LASTS, RESET_LASTS, ASKED_FOR_LASTS = timedelta(days=7), timedelta(days=1), timedelta(hours=1)
BETWEEN_ASKING = timedelta(minutes=15)
DIVERTED_FOR = timedelta(days=7)
STRANGER = "outsider:forgot-password"
"""The actor of a reset that is asked for on the sign-in page, which anyone can do for anyone."""


@dataclass(frozen=True)
class Made:
    until: datetime
    mailed_to: str = ""
    address: str = ""
    """Only of a link that is not mailed."""


def why_none(account: Account) -> str | None:
    if not account.is_active:
        return f"{account.username} is switched off."
    if "agent" in roles_of(account):
        return "An agent's account has tokens, and no password."
    # A password would be a way round the provider.
    if people.has_a_provider(account):
        return f"{account.username} signs in through your identity provider, and has no password here."
    return None


def why_not_shown(account: Account, maker: str) -> str | None:
    """One admin who could sign in as another would be both of the two that a change needs."""
    if maker == account.username:
        return "Change your own password under Password, in your account's menu."
    if maker == OWNER or not need_a_second_admin():
        return None
    # Whoever agrees to a new account's roles is told who invited it.
    if not account.is_claimed and account.links.filter(made_by=maker, mailed_to="").exists():
        return None
    return (
        "While changes need a second admin, no admin is shown a link to someone else's account. "
        f"Have it mailed, or run `agentflow user password {account.username} --link` on the server."
    )


@transaction.atomic
def make(account: Account, maker: str, *, show: bool = False, is_new: bool = False) -> Made:
    """In place of any earlier link. It is mailed where it can be, unless `show`."""
    account = people.locked(account.pk)
    if why := why_none(account):
        raise AccountError(why)
    to = "" if show else letters.address_of(account)
    if not (to or is_new) and (why := why_not_shown(account, maker)):
        raise AccountError(why)
    account.links.all().delete()
    return _make(account, maker, to, RESET_LASTS if account.is_claimed else INVITATION_LASTS)


def ask_for(name: str) -> None:
    """For whoever has forgotten a password. It says nothing of whether there is such an account."""
    reached = Contact.objects.filter(address__iexact=name).values("account_id")
    named = Account.objects.filter(Q(username__iexact=name) | Q(email__iexact=name) | Q(pk__in=reached))
    for pk in named.values_list("pk", flat=True):
        with changes.by(STRANGER, "on the sign-in page"):
            account = people.locked(pk)
            earlier = account.links.filter(made_by=STRANGER)
            is_too_soon = earlier.filter(created_at__gt=clock.now() - BETWEEN_ASKING).exists()
            # Someone who was disconnected from the provider has none to forget, and waits for an admin's link.
            is_due = account.has_usable_password() and not (is_too_soon or why_none(account))
            if is_due and (to := letters.address_of(account)):
                # Those that still work stay, or a stranger could keep spoiling them.
                earlier.filter(expires_at__lte=Now()).delete()
                _make(account, STRANGER, to, ASKED_FOR_LASTS)


def _make(account: Account, maker: str, to: str, lasts: timedelta) -> Made:
    secret, until = secrets.token_urlsafe(32), clock.now() + lasts
    account.links.create(digest=tokens.digest(secret), made_by=maker, mailed_to=to, expires_at=until)
    # After the `#`, which a browser sends to no server, so that no proxy logs it.
    address = wording.link_to(f"{reverse('welcome')}#{secret}")
    purpose = "reset" if account.is_claimed else "invitation"
    if not to:
        changes.note(account, "account.link_shown", purpose=purpose, until=until)
        return Made(until, address=address)
    changes.note(account, "account.link_mailed", purpose=purpose, until=until, to=to)
    letters.post(account, to, _letter(account, maker, address, until), until)
    return Made(until, mailed_to=to)


def _letter(account: Account, maker: str, address: str, until: datetime) -> wording.Message:
    who = {STRANGER: "Someone", OWNER: "Whoever runs agentflow"}.get(maker, maker)
    terms = f"The link works once, until {until:%d %B %Y, %H:%M} UTC."
    if account.is_claimed:
        notes = [f"{who} asked for this. If you do not need it, do nothing: your password stays as it is.", terms]
        return wording.Message("Password reset", f"Choose a new password for {account.username}", address, notes)
    notes = [f"{who} has made you an account. Choose a password to begin.", terms]
    return wording.Message("Invitation", f"Join agentflow as {account.username}", address, notes)


def unsent_letter(link: PasswordLink) -> Delivery | None:
    """The mail with the account's latest link, unless a mail server has taken it."""
    theirs = Delivery.objects.filter(what=letters.WHAT, account_id=link.account_id)
    latest = theirs.order_by("-created_at").first() if link.mailed_to else None
    return latest if latest and latest.state != State.SENT else None


def open_ones() -> QuerySet[PasswordLink]:
    """An admin who leaves takes no way back in with them."""
    admins = Account.objects.filter(is_active=True, groups__name=ADMINS).values("username")
    is_in_good_hands = ~Q(mailed_to="") | Q(made_by=OWNER) | Q(made_by__in=admins)
    return PasswordLink.objects.filter(is_in_good_hands, expires_at__gt=Now())


def find(secret: str) -> PasswordLink | None:
    link = open_ones().select_related("account").filter(digest=tokens.digest(secret)).first()
    return link if link and not why_none(link.account) else None


def use(link: PasswordLink, password: str) -> bool:
    """False if it has stopped working. It signs nobody in, so a second step of sign-in still applies."""
    with changes.by(link.account.username, "by a link"):
        account = people.locked(link.account_id)
        if why_none(account) or not open_ones().filter(pk=link.pk).exists():
            return False
        shown_to = _diverted_by(link, account) if link.mailed_to else link.made_by
        people.set_password(account, password, link_shown_to=shown_to)
        if shown_to:
            changes.note(account, "account.shown_link_used", about=shown_to)
        else:
            changes.note(account, "account.link_used", made_by=link.made_by, mailed_to=link.mailed_to)
    return True


def _diverted_by(link: PasswordLink, account: Account) -> str:
    """An admin who has lately changed the person's address, or the mail server, could read the link as well."""
    since = max(account.date_joined, link.created_at - DIVERTED_FOR)
    of_address = Q(kind="contact.changed", about=account.username)
    lately = Event.objects.filter(of_address | Q(kind="channel.changed", about=Medium.MAIL), at__gte=since)
    actors = set(lately.values_list("actor", flat=True))
    if account.username in actors and account.link_shown_to:
        # Whoever chose an admin's password could have made the change in that admin's name.
        actors.update(account.link_shown_to.split(", "))
    return ", ".join(sorted(actors - {OWNER, account.username}))


def withdraw(account: Account) -> None:
    if account.links.all().delete()[0]:
        changes.note(account, "account.link_withdrawn")
