"""The five roles. Each is a Django group of permissions, named so that no group of reviewers can be taken for it."""

from typing import Any

from django.apps import apps
from django.contrib.auth.management import create_permissions
from django.contrib.auth.models import Group, Permission

from audit.access import ROLE_PREFIX, Account

_AUDIT = ["read_runs", "read_obligations", "read_history"]
ROLES = {
    "reviewer": ["review"],
    "operator": ["start_runs", "operate_runs", "settle_doubts"],
    "auditor": _AUDIT,
    "admin": [*_AUDIT, "manage_accounts"],
    "agent": ["start_runs", "act_as_agent"],
}


def synchronise(**_: Any) -> None:
    """Run after each migration."""
    for app in apps.get_app_configs():
        create_permissions(app, verbosity=0)
    for role, codenames in ROLES.items():
        group = Group.objects.get_or_create(name=ROLE_PREFIX + role)[0]
        group.permissions.set(Permission.objects.filter(codename__in=codenames))


def roles_of(account: Account) -> list[str]:
    held = set(account.groups.values_list("name", flat=True))
    return [role for role in ROLES if ROLE_PREFIX + role in held]
