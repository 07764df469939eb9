"""Bearer tokens. One is shown once, when it is made, and carries its account's rights as they are at each use."""

import hashlib
import secrets

from agentflow.accounts.backend import holder_of
from agentflow.accounts.models import Account, Token

_PREFIX = "af_"


def issue(account: Account) -> str:
    token = _PREFIX + secrets.token_urlsafe(32)
    Token.objects.create(account=account, digest=_digest(token))
    return token


def account_for(token: str) -> Account | None:
    return holder_of(_digest(token))


def revoke_all(account: Account) -> int:
    return account.tokens.all().delete()[0]


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
