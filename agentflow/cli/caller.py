"""Who gives a command: the account whose token is in AGENTFLOW_TOKEN, or without one the installation's owner."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from agentflow.accounts import changes, tokens
from agentflow.accounts.models import Account
from agentflow.accounts.people import OWNER, AccountError
from agentflow.accounts.scopes import Scope
from agentflow.signin import identities
from agentflow.site.errors import SetupError

VARIABLE = "AGENTFLOW_TOKEN"


def find(*scopes: Scope, permission: str | None = None, role: str = "operator") -> Account | None:
    """None is the owner. A token that does not work is refused, rather than taken for none."""
    if VARIABLE not in os.environ:
        return None
    account = holder_of(os.environ[VARIABLE])
    if why := lacking(account, *scopes):
        raise SetupError(why)
    if permission and not account.has_perm(permission):
        raise SetupError(f"This takes the {role} role, and {VARIABLE} is a token of {account.username}.")
    return account


def holder_of(token: str) -> Account:
    if (account := tokens.account_for(token.strip().removeprefix("Bearer "))) is None:
        state = "is not valid: it may have expired or been revoked" if token.strip() else "is empty"
        raise SetupError(f"The token ({VARIABLE}) {state}. The page Your tokens makes one.")
    return account


def lacking(account: Account, *scopes: Scope) -> str | None:
    missing = [scope for scope in scopes if not (account.token and account.token.allows(scope))]
    return f"This token lacks the scope {missing[0]}. Make one that has it." if missing else None


def name_of(account: Account | None) -> str:
    return account.username if account else OWNER


@contextmanager
def as_owner() -> Iterator[None]:
    try:
        with changes.by(OWNER, "on the command line"):
            yield
    except (AccountError, identities.NotAdmitted) as error:
        raise SetupError(str(error)) from None
