"""Which parts of the site an account is offered, and where it lands."""

from dataclasses import dataclass

from agentflow.engine import access as runs
from approvals import access as obligations
from approvals.inbox.queue import Queue
from audit.access import Account


@dataclass(frozen=True)
class Section:
    label: str
    route: str
    count: int | None = None


def sections(account: Account) -> list[Section]:
    offered = []
    if obligations.has_inbox(account):
        owed = Queue(account).waiting().count()
        offered.append(Section("Inbox" if obligations.can_owe(account) else "Requests", "inbox", owed))
    if runs.sees_runs(account):
        offered.append(Section("Runs", "runs"))
    if account.has_perm("engine.operate_runs"):
        offered.append(Section("Dashboard", "dashboard"))
    if runs.sees_all(account):
        offered.append(Section("Costs", "costs"))
    if account.has_perm("audit.read_history"):
        offered.append(Section("History", "history"))
    if account.has_perm("rules.read_rules"):
        offered.append(Section("Rules", "rules"))
    if runs.may_manage_credentials(account):
        offered.append(Section("Credentials", "credentials"))
    if account.has_perm("memory.manage_memory"):
        offered.append(Section("Memory", "memory"))
    return offered


def landing_page(account: Account) -> str:
    if Queue(account).changes().exists():
        return "inbox"
    own_work = {
        "approvals.review": "inbox",
        "engine.operate_runs": "dashboard",
        "audit.read_history": "history",
        "engine.start_runs": "runs",
    }
    return next((route for permission, route in own_work.items() if account.has_perm(permission)), "password")
