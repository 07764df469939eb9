"""Bearer tokens. One is shown once, when it is made. It has its account's rights at each use, within its scopes."""

import hashlib
import secrets
from collections.abc import Collection
from contextlib import suppress
from datetime import datetime, timedelta

from django.db import transaction

from agentflow.accounts.backend import holder_of
from agentflow.accounts.models import Account, Token
from agentflow.accounts.people import OWNER, AccountError, locked
from agentflow.accounts.roles import roles_of
from agentflow.accounts.scopes import Scope
from audit import clock
from audit.database.outages import DATABASE_LOST
from audit.text import for_column

LONGEST_LABEL = 100
SHORTEST_LIFE, LONGEST_LIFE = timedelta(minutes=1), timedelta(days=3660)
USE_PRECISION = timedelta(minutes=1)
_PREFIX = "af_"
_USEFUL_WITH = {
    Scope.READ_RUNS: ("engine.read_runs", "engine.start_runs"),
    Scope.START_RUNS: ("engine.start_runs",),
    Scope.SIGNAL_RUNS: ("engine.start_runs",),
    Scope.OPERATE_RUNS: ("engine.start_runs", "engine.correct_runs"),
    Scope.READ_OBLIGATIONS: ("approvals.review", "approvals.read_obligations", "engine.start_runs"),
    Scope.ASK: ("approvals.act_as_agent",),
    Scope.DECIDE: ("approvals.review", "approvals.settle_doubts", "rules.change_rules"),
    Scope.REVEAL: ("approvals.review", "approvals.read_obligations", "engine.start_runs"),
    Scope.READ_HISTORY: ("audit.read_history",),
    Scope.READ_METRICS: ("engine.operate_runs", "engine.read_runs"),
}


@transaction.atomic
def issue(
    account: Account,
    *,
    scopes: Collection[str] | None = None,
    lasts: timedelta | None = None,
    label: str = "",
    made_by: str = OWNER,
) -> str:
    """By default with all of the account's rights, and for ever."""
    if unknown := [scope for scope in scopes or () if scope not in Scope.values]:
        raise AccountError(f"There is no scope {unknown[0]!r}. The scopes are {', '.join(Scope.values)}.")
    if lasts is not None and not SHORTEST_LIFE <= lasts <= LONGEST_LIFE:
        raise AccountError(f"A token that expires can last from a minute to {LONGEST_LIFE.days:,} days.")
    if len(label) > LONGEST_LABEL:
        raise AccountError(f"A token's label can have up to {LONGEST_LABEL} characters.")
    # Locked, so that a switching off which is under way cannot miss this token.
    if not locked(account.pk).is_active:
        raise AccountError(f"{account.username} is switched off, and so can have no token.")
    token = _PREFIX + secrets.token_urlsafe(32)
    Token.objects.create(
        account=account,
        digest=digest(token),
        label=for_column(label),
        made_by=made_by,
        scopes=None if scopes is None else [scope for scope in Scope.values if scope in scopes],
        expires_at=clock.now() + lasts if lasts else None,
    )
    return token


def offered_scopes(account: Account, maker: Account) -> list[Scope]:
    """What a token may have that `maker` makes in a browser. Only a person's own token can decide."""
    is_agent = "agent" in roles_of(account)
    # Giving a person the agent role for a moment must not be a way to act as them.
    is_program = is_agent and not account.is_claimed
    if maker.pk != account.pk and not (is_program and maker.has_perm("accounts.manage_accounts")):
        return []
    useful = [scope for scope, permissions in _USEFUL_WITH.items() if any(map(account.has_perm, permissions))]
    return [scope for scope in useful if not (is_agent and scope == Scope.DECIDE)]


def account_for(token: str) -> Account | None:
    if (found := holder_of(digest(token))) is None:
        return None
    account, used, now = found
    account.token = used
    if used.last_used_at is None or now - used.last_used_at >= USE_PRECISION:
        _note_use(used, now)
    return account


def _note_use(token: Token, now: datetime) -> None:
    """It waits for nobody, and a database that can only be read still answers the request."""
    unlocked = Token.objects.filter(pk=token.pk).select_for_update(skip_locked=True, no_key=True)
    with suppress(*DATABASE_LOST), transaction.atomic():
        Token.objects.filter(pk__in=unlocked).update(last_used_at=now)


def revoke(account: Account, number: int) -> None:
    if not account.tokens.filter(pk=number).delete()[0]:
        raise AccountError(f"{account.username} has no token {number}. It may have been revoked already.")


def revoke_all(account: Account) -> int:
    return account.tokens.all().delete()[0]


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()
