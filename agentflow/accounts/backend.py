"""How Django finds an account and its permissions: in one statement, since every request and decision does it."""

from typing import Any

from django.contrib.auth.backends import ModelBackend

from agentflow.accounts.models import Account
from agentflow.accounts.roles import ROLES, roles_of

_WITH_GROUPS = """
    SELECT account.*, array(
        SELECT name::text FROM auth_group JOIN accounts_account_groups AS member ON group_id = auth_group.id
        WHERE member.account_id = account.id ORDER BY name
    ) AS group_names
    FROM accounts_account AS account WHERE is_active AND
"""


class RolesBackend(ModelBackend):
    def get_user(self, user_id: Any) -> Account | None:
        return _active("id = %s", user_id)

    def get_all_permissions(self, user_obj: Any, obj: Any = None) -> set[str]:
        roles = roles_of(user_obj) if user_obj.is_active else []
        return {permission for role in roles for permission in ROLES[role]}


def holder_of(token_digest: bytes) -> Account | None:
    return _active("id = (SELECT account_id FROM accounts_token WHERE digest = %s)", token_digest)


def _active(condition: str, value: Any) -> Account | None:
    return next(iter(Account.objects.raw(_WITH_GROUPS + condition, [value])), None)
