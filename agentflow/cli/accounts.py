"""The commands for accounts and tokens."""

import getpass
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from django.conf import settings

from agentflow.accounts import people, roles, tokens
from agentflow.site.errors import SetupError
from approvals.access import groups_of


@contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except people.AccountError as error:
        raise SetupError(str(error)) from None


def add_user(options: Namespace) -> None:
    is_agent = set(options.roles) == {"agent"}
    chosen = None if is_agent else _chosen_password(options)
    password = None if is_agent else chosen or people.random_password()
    with _explaining():
        account = people.add(
            options.name, options.roles, options.groups, password=password, email=options.email, person=options.person
        )
    if is_agent:
        print(f"Added {account.username}. Get it a token with: agentflow token add {account.username}")
    else:
        print(f"Added {account.username}." if chosen else f"Added {account.username}, with the password {password}")
    if not roles.roles_of(account):
        print("It gets its roles and groups once two admins have approved them, in their inbox.")


def change_user(options: Namespace) -> None:
    with _explaining():
        account = people.find(options.name)
        waiting = people.change(account, roles=options.roles, groups=options.groups, is_active=options.active)
    held = f"Roles: {', '.join(roles.roles_of(account))}. Groups: {', '.join(groups_of(account)) or 'none'}."
    standing = f"{account.username} is {'active' if account.is_active else 'switched off'}. {held}"
    if waiting:
        print(
            f"The change applies once two admins have approved it: {settings.AGENTFLOW_URL}{waiting.get_absolute_url()}"
        )
        for what, was, now in waiting.request["evidence"][0]["rows"]:
            print(f"  {what}: from {was} to {now}")
    print(f"Until then, {standing}" if waiting else standing)


def set_password(options: Namespace) -> None:
    with _explaining():
        account = people.find(options.name)
        chosen = _chosen_password(options)
        people.set_password(account, password := chosen or people.random_password())
    print("The password is changed." if chosen else f"The password of {account.username} is now {password}")


def add_token(options: Namespace) -> None:
    with _explaining():
        print(tokens.issue(people.find(options.name)))


def revoke_tokens(options: Namespace) -> None:
    with _explaining():
        print(f"Tokens revoked: {tokens.revoke_all(people.find(options.name))}")


def _chosen_password(options: Namespace) -> str | None:
    if options.password_stdin:
        if not (password := sys.stdin.readline().rstrip("\r\n")):
            raise SetupError("--password-stdin was given, but standard input holds no password.")
        return password
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return None
    password = getpass.getpass("Password (or Enter for a random one): ")
    if password and password != getpass.getpass("Once more: "):
        raise SetupError("The two passwords differ, so nothing was changed.")
    return password or None
