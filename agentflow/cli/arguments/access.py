"""The arguments of the commands that say who and what may act: accounts, rules, credentials and tokens."""

import argparse

from agentflow.cli.arguments import values
from agentflow.cli.arguments.declaring import Commands, add, add_json, family

_ROLES = ("reviewer", "operator", "auditor", "admin", "agent")


def add_user(commands: Commands) -> None:
    user = family(commands, "user", "add, list and change accounts")
    user_add = add(user, "add", "accounts.add_user", "add an account")
    user_add.add_argument("name", metavar="NAME")
    user_add.add_argument("--role", action="extend", nargs="+", required=True, choices=_ROLES, dest="roles")
    user_add.add_argument("--group", action="extend", nargs="+", default=[], dest="groups", metavar="GROUP")
    user_add.add_argument("--email", default="", help="a run requested under this address is this person's own")
    user_add.add_argument("--person", metavar="NAME", help="who stands behind an agent, and so may not approve for it")
    user_list = add(user, "list", "accounts.list_users", "list accounts, with their roles, groups and last sign-in")
    add_json(user_list, "an account")
    change = add(
        user, "change", "accounts.change_user", "replace an account's roles, groups or address, or switch it off"
    )
    change.add_argument("name", metavar="NAME")
    change.add_argument("--role", action="extend", nargs="+", choices=_ROLES, dest="roles")
    change.add_argument("--group", action="extend", nargs="*", dest="groups", metavar="GROUP")
    change.add_argument("--email", help="its address; an empty one removes it")
    change.add_argument("--active", action=argparse.BooleanOptionalAction, help="whether it can sign in and use tokens")
    password = add(user, "password", "accounts.set_password", "give an account a new password")
    password.add_argument("name", metavar="NAME")
    for command in (user_add, password):
        source = command.add_mutually_exclusive_group()
        source.add_argument("--password-stdin", action="store_true", help="read the password from standard input")
        source.add_argument("--link", action="store_true", help="make a link by which the person chooses it")
    add(user, "reset-two-step", "signing_in.reset_two_step", "end an account's one-time codes").add_argument("name")
    connect = add(user, "connect", "signing_in.connect", "move an account over to single sign-on")
    connect.add_argument("name", metavar="NAME")
    connect.add_argument("subject", metavar="SUBJECT", help="the person's `sub` at the provider")
    add(user, "disconnect", "signing_in.disconnect", "make an account a local one again").add_argument("name")


def add_rules(commands: Commands) -> None:
    rules = family(commands, "rules", "import, export and backtest the rules")
    add(rules, "import", "rules.import_rules", "replace the rules with a TOML file's").add_argument("file")
    add(rules, "export", "rules.export_rules", "print the rules as TOML")
    trial = add(rules, "backtest", "rules.backtest_rules", "show what rules would have done to past requests")
    trial.add_argument("file", nargs="?", help="default: the rules in force")


def add_credential(commands: Commands) -> None:
    credential = family(commands, "credential", "store, list and remove the secrets that actions use")
    add(credential, "set", "credentials.set_credential", "store one, read from standard input").add_argument("name")
    add(credential, "list", "credentials.list_credentials", "list their names, and who is granted each")
    add(credential, "remove", "credentials.remove_credential", "destroy a stored one").add_argument("name")


def add_token(commands: Commands) -> None:
    token = family(commands, "token", "add, list and revoke API tokens")
    token_add = add(token, "add", "tokens.add_token", "print a new bearer token for an account")
    token_add.add_argument("name", metavar="NAME")
    token_add.add_argument(
        "--scope", action="extend", nargs="+", dest="scopes", metavar="SCOPE", help="such as runs:read; default: all"
    )
    token_add.add_argument("--expires", type=values.span, metavar="SPAN", help="such as 90d or 12h; default: never")
    token_add.add_argument("--purpose", default="", metavar="TEXT", help="what it is for")
    token_list = add(token, "list", "tokens.list_tokens", "list tokens, with their scopes, expiry and last use")
    token_list.add_argument("name", nargs="?", metavar="NAME", help="default: every account's")
    add_json(token_list, "a token")
    token_revoke = add(token, "revoke", "tokens.revoke_tokens", "revoke some of an account's tokens, or all")
    token_revoke.add_argument("name", metavar="NAME")
    token_revoke.add_argument("ids", nargs="*", type=values.count, metavar="ID", help="as listed; default: all")
