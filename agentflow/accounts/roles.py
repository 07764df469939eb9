"""The five roles, as sets of Django permissions. An account has a role by being in the group `role:NAME`."""

from audit.access import ROLE_PREFIX, Account, group_names

_AUDIT = {"engine.read_runs", "approvals.read_obligations", "audit.read_history", "rules.read_rules"}
ROLES = {
    "reviewer": {"approvals.review"},
    "operator": {"engine.start_runs", "engine.operate_runs", "engine.stop_calls", "approvals.settle_doubts"},
    "auditor": _AUDIT,
    "admin": {
        *_AUDIT,
        "accounts.manage_accounts",
        "callbacks.allow_addresses",
        "engine.correct_runs",
        "engine.manage_credentials",
        "engine.settle_restores",
        "engine.stop_calls",
        "memory.manage_memory",
        "privacy.erase",
        "rules.change_rules",
    },
    "agent": {"engine.start_runs", "approvals.act_as_agent"},
}


def roles_of(account: Account) -> list[str]:
    names = group_names(account)
    return [role for role in ROLES if ROLE_PREFIX + role in names]
