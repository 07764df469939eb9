"""How Django finds an account and its permissions: in one statement, since every request and decision does it."""

from datetime import datetime
from typing import Any

from django.contrib.auth.backends import ModelBackend

from agentflow.accounts.models import Account, Token
from agentflow.accounts.roles import ROLES, roles_of

_GROUPS = """
    array(
        SELECT name::text FROM auth_group JOIN accounts_account_groups AS member ON group_id = auth_group.id
        WHERE member.account_id = account.id ORDER BY name
    ) AS group_names
"""
_BY_ID = f"SELECT account.*, {_GROUPS} FROM accounts_account AS account WHERE is_active AND id = %s"
_BY_TOKEN = f"""
    SELECT account.*, {_GROUPS}, audit_now() AS found_at, token.id AS token_id, token.scopes AS token_scopes,
        token.made_by AS token_made_by, token.last_used_at AS token_last_used_at
    FROM accounts_account AS account JOIN accounts_token AS token ON account_id = account.id
    WHERE is_active AND digest = %s AND (expires_at IS NULL OR expires_at > audit_now())
"""


class RolesBackend(ModelBackend):
    def get_user(self, user_id: Any) -> Account | None:
        return next(iter(Account.objects.raw(_BY_ID, [user_id])), None)

    def get_all_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        roles = roles_of(user_obj) if user_obj.is_active else []
        return {permission for role in roles for permission in ROLES[role]}


def holder_of(token_digest: bytes) -> tuple[Account, Token, datetime] | None:
    """With what a request needs of the token, and the database's time."""
    row: Any = next(iter(Account.objects.raw(_BY_TOKEN, [token_digest])), None)
    if row is None:
        return None
    token = Token(**{name: getattr(row, f"token_{name}") for name in ("id", "scopes", "made_by", "last_used_at")})
    return row, token, row.found_at
