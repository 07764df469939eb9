"""How Django finds an account and its permissions: in one statement, since every request and decision does it."""

from datetime import datetime
from typing import Any

from django.contrib.auth.backends import ModelBackend

from agentflow.accounts.models import Account, Token
from agentflow.accounts.roles import ROLES, roles_of
from audit.database import repeating, rows

_GROUPS = """
    array(
        SELECT name::text FROM auth_group JOIN accounts_account_groups AS member ON group_id = auth_group.id
        WHERE member.account_id = accounts_account.id ORDER BY name
    )
"""
_BY_ID = f"SELECT {_GROUPS}, {{}} FROM accounts_account WHERE is_active AND id = %s"
_BY_TOKEN = f"""
    SELECT token.id, token.scopes, token.made_by, token.last_used_at, audit_now(), {_GROUPS}, {{}}
    FROM accounts_account JOIN accounts_token AS token ON account_id = accounts_account.id
    WHERE is_active AND digest = %s AND (expires_at IS NULL OR expires_at > audit_now())
"""


class RolesBackend(ModelBackend):
    def get_user(self, user_id: Any) -> Account | None:
        found = repeating.fetch(_BY_ID.format(rows.columns(Account)), [user_id])
        return _account(*found[0]) if found else None

    def get_all_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        return set().union(*(ROLES[role] for role in roles_of(user_obj) if user_obj.is_active))


def holder_of(token_digest: bytes) -> tuple[Account, Token, datetime] | None:
    """With what a request needs of the token, and the database's time."""
    found = repeating.fetch(_BY_TOKEN.format(rows.columns(Account)), [token_digest])
    for number, scopes, made_by, last_used_at, now, *row in found:
        return _account(*row), Token(id=number, scopes=scopes, made_by=made_by, last_used_at=last_used_at), now
    return None


def _account(group_names: list[str], *row: Any) -> Account:
    account = rows.restore(Account, row)
    vars(account)["group_names"] = group_names
    return account
