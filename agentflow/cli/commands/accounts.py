"""The commands for accounts."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db.models.functions import Lower

from agentflow.accounts import groups, links, people, roles
from agentflow.accounts.models import Account
from agentflow.cli import terminal
from agentflow.cli.caller import as_owner
from agentflow.signin import two_step
from agentflow.site.errors import SetupError
from approvals.access import groups_of


def add_user(options: Namespace) -> None:
    is_agent = set(options.roles) == {"agent"}
    chosen = None if is_agent or options.link else _chosen_password(options)
    password = None if is_agent or options.link else chosen or people.random_password()
    with as_owner():
        news = _new_groups(options.groups)
        account = people.add(
            options.name, options.roles, options.groups, password=password, email=options.email, person=options.person
        )
        made = links.make(account, people.OWNER) if options.link else None
    if made:
        print(f"Added {account.username}. {_about(made)}")
    elif is_agent:
        print(f"Added {account.username}. Get it a token with: agentflow token add {account.username}")
    else:
        print(f"Added {account.username}." if chosen else f"Added {account.username}, with the password {password}")
    if not roles.roles_of(account):
        print("It gets its roles and groups once two admins have approved them, in their inbox.")
    for remark in (*news, *people.sharing_address(account)):
        print(remark, file=sys.stderr)


def list_users(options: Namespace) -> None:
    listed = [_described(account) for account in Account.objects.order_by("-is_active", Lower("username"))]
    if options.json:
        for each in listed:
            print(json.dumps(each, default=datetime.isoformat))
        return
    if not listed:
        print("There is no account. Add one with `agentflow user add`.")
        return
    rows = []
    for each in listed:
        held = (", ".join(each[kind]) or "none" for kind in ("roles", "groups"))
        way = each["signs_in_by"] if each["is_active"] else "switched off"
        rows.append((each["name"], *held, way, terminal.moment(each["last_sign_in"]), each["email"]))
    terminal.print_table(("NAME", "ROLES", "GROUPS", "SIGNS IN BY", "LAST SIGN-IN", "ADDRESS"), rows)


def _described(account: Account) -> dict[str, Any]:
    if people.has_a_provider(account):
        way = "single sign-on"
    elif account.has_usable_password():
        way = "password and code" if two_step.is_on(account) else "password"
    else:
        way = "nothing"
    return {
        "name": account.username,
        "email": account.email,
        "is_active": account.is_active,
        "roles": roles.roles_of(account),
        "groups": groups_of(account),
        "signs_in_by": way,
        "last_sign_in": account.last_login,
    }


def _new_groups(names: Sequence[str] | None) -> list[str]:
    """Said aloud, since a slip of the keyboard makes one as well."""
    known = groups.known()
    groups.refuse_look_alikes(names or ())
    return [f"The group {name!r} is new." for name in dict.fromkeys(names or ()) if name not in known]


def change_user(options: Namespace) -> None:
    with as_owner():
        news = _new_groups(options.groups)
        account = people.find(options.name)
        if options.email is not None:
            people.set_address(account, options.email)
            news += people.sharing_address(account)
        waiting = people.change(account, roles=options.roles, groups=options.groups, is_active=options.active)
    held = f"Roles: {', '.join(roles.roles_of(account))}. Groups: {', '.join(groups_of(account)) or 'none'}."
    if options.email is not None:
        held += f" Address: {account.email or 'none'}."
    standing = f"{account.username} is {'active' if account.is_active else 'switched off'}. {held}"
    if waiting:
        print(
            f"The change applies once two admins have approved it: {settings.AGENTFLOW_URL}{waiting.get_absolute_url()}"
        )
        for what, was, now in waiting.request["evidence"][0]["rows"]:
            print(f"  {what}: from {was} to {now}")
    print(f"Until then, {standing}" if waiting else standing)
    for remark in news:
        print(remark, file=sys.stderr)


def set_password(options: Namespace) -> None:
    with as_owner():
        account = people.find(options.name)
        made = links.make(account, people.OWNER, show=True) if options.link else None
        if people.has_a_provider(account):
            raise people.AccountError(f"{account.username} uses single sign-on. First run `agentflow user disconnect`.")
    if made:
        print(_about(made))
        return
    # Between the transactions, since a person may take a while to type.
    chosen = _chosen_password(options)
    with as_owner():
        people.set_password(account, password := chosen or people.random_password())
    print("The password is changed." if chosen else f"The password of {account.username} is now {password}")


def _about(made: links.Made) -> str:
    if made.mailed_to:
        return f"A link to choose a password is on its way to {made.mailed_to}."
    return f"This link sets the password, once, until {terminal.moment(made.until)}:\n{made.address}"


def _chosen_password(options: Namespace) -> str | None:
    if options.password_stdin:
        if not (password := sys.stdin.readline().rstrip("\r\n")):
            raise SetupError("--password-stdin was given, but standard input holds no password.")
        return password
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        return None
    password = terminal.ask_secret("Password (or Enter for a random one): ")
    if password and password != terminal.ask_secret("Once more: "):
        raise SetupError("The two passwords differ, so nothing was changed.")
    return password or None
