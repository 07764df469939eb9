"""The commands under `agentflow token`."""

import json
from argparse import Namespace
from datetime import datetime

from agentflow.accounts import people, tokens
from agentflow.accounts.models import Token
from agentflow.cli import terminal
from agentflow.cli.caller import as_owner
from agentflow.cli.terminal import moment
from audit import clock


def add_token(options: Namespace) -> None:
    with as_owner():
        scopes = options.scopes and [scope for each in options.scopes for scope in each.split(",")]
        token = tokens.issue(people.find(options.name), scopes=scopes, lasts=options.expires, label=options.purpose)
    print(token)


def list_tokens(options: Namespace) -> None:
    with as_owner():
        held = people.find(options.name).tokens.all() if options.name else Token.objects.all()
    listed, now = held.select_related("account").order_by("id"), clock.now()
    if options.json:
        for token in listed:
            fields = ("id", "label", "scopes", "made_by", "created_at", "expires_at", "last_used_at")
            described = {"account": token.account.username} | {name: getattr(token, name) for name in fields}
            print(json.dumps(described, default=datetime.isoformat))
    elif listed:
        header = ("ID", "ACCOUNT", "SCOPES", "EXPIRES", "LAST USED", "LABEL")
        terminal.print_table(header, (_row(token, now) for token in listed))
    else:
        print("There is no token.")


def _row(token: Token, now: datetime) -> tuple[str, ...]:
    scopes = "all" if token.scopes is None else ",".join(token.scopes)
    expires = "expired" if token.expires_at and token.expires_at <= now else moment(token.expires_at)
    return str(token.pk), token.account.username, scopes, expires, moment(token.last_used_at), token.label


def revoke_tokens(options: Namespace) -> None:
    with as_owner():
        account, numbers = people.find(options.name), set(options.ids)
        for number in numbers:
            tokens.revoke(account, number)
        count = len(numbers) or tokens.revoke_all(account)
    print(f"Tokens revoked: {count}")
