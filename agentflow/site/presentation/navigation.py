"""Which parts of the site an account is offered, and where it lands."""

from dataclasses import dataclass

from django.contrib.auth import get_user_model
from django.urls import reverse

from agentflow.accounts import first_steps
from agentflow.engine import access as runs
from agentflow.engine.models import Run
from agentflow.engine.obstacles import restores, stops
from approvals import access as obligations
from approvals.inbox.queue import Queue
from audit.access import READ_HISTORY, Account
from audit.pages.paging import Count

_MOST_IN_A_BADGE = 99


@dataclass(frozen=True)
class Section:
    label: str
    route: str
    count: Count | None = None

    @property
    def address(self) -> str:
        return reverse(self.route)


@dataclass(frozen=True)
class Tab:
    """A page of an area. It is the current one at its own address, and at any that begins with it."""

    label: str
    route: str
    permission: str | None = None
    also: tuple[str, ...] = ()
    """Further routes at which it is the current one."""

    @property
    def address(self) -> str:
        return reverse(self.route)

    def covers(self, path: str) -> bool:
        return any(path.startswith(reverse(route)) for route in (self.route, *self.also))


ADMIN = [
    Tab("People", "people", "accounts.manage_accounts"),
    Tab("Groups", "groups", "accounts.manage_accounts"),
    Tab("Channels", "channels", "accounts.manage_accounts"),
    Tab("Failed messages", "failed-messages", "accounts.manage_accounts"),
    Tab("Tokens", "all-tokens", "accounts.manage_accounts"),
    Tab("Credentials", "credentials", "engine.manage_credentials"),
    Tab("Callbacks", "callbacks", "callbacks.allow_addresses"),
    Tab("Memory", "memory", "memory.manage_memory"),
    Tab("Privacy", "privacy", "privacy.erase"),
    Tab("Restores", "restored", "engine.settle_restores"),
]
"""They share one place in the top bar."""

HISTORY = [
    Tab("Events", "history", READ_HISTORY),
    Tab("Proof", "proof", READ_HISTORY),
    Tab("Export", "export", READ_HISTORY),
]

DASHBOARD = [
    Tab("Overview", "dashboard", "engine.operate_runs"),
    Tab("Charts", "trends-runs", "engine.operate_runs", also=("trends-reviews", "trends-spend")),
    Tab("Workers", "workers", "engine.operate_runs"),
    Tab("Schedules", "schedules", "engine.operate_runs"),
    Tab("Limits", "limits", "engine.operate_runs"),
    Tab("Failed messages", "failed-messages", "approvals.settle_doubts"),
    Tab("Stop switch", "stop-switch", "engine.stop_calls"),
]

OWN = [
    Tab("Notifications", "notifications"),
    Tab("While you are away", "away", "approvals.review"),
    Tab("Your tokens", "tokens"),
    Tab("Password", "password"),
    Tab("Two-step sign-in", "two-step"),
]
"""The pages of one's own account, in the menu under one's name."""


@dataclass(frozen=True)
class Area:
    label: str
    tabs: list[Tab]
    current: Tab | None


def area(label: str, tabs: list[Tab], account: Account, path: str) -> Area:
    offered = [tab for tab in tabs if tab.permission is None or account.has_perm(tab.permission)]
    around = [tab for tab in offered if tab.covers(path)]
    return Area(label, offered, max(around, key=lambda tab: len(tab.address), default=None))


def inbox_name(account: Account) -> str:
    """Whoever only reads requests is owed none."""
    return "Inbox" if obligations.can_owe(account) else "Requests"


def sections(account: Account) -> list[Section]:
    offered = []
    if obligations.has_inbox(account):
        owed = Count.of(Queue(account).waiting(), _MOST_IN_A_BADGE)
        offered.append(Section(inbox_name(account), "inbox", owed))
    if runs.sees_runs(account):
        offered.append(Section("Runs", "runs"))
    if account.has_perm("engine.operate_runs"):
        offered.append(Section("Dashboard", "dashboard"))
    elif account.has_perm("engine.stop_calls"):
        offered.append(Section("Stop switch", "stop-switch", Count.of(stops.in_force())))
    if runs.sees_all(account):
        offered.append(Section("Costs", "costs"))
    if account.has_perm(READ_HISTORY):
        offered.append(Section("History", "history"))
    if account.has_perm("rules.read_rules"):
        offered.append(Section("Rules", "rules"))
    return offered


def current_section(offered: list[Section], shown: Area | None, path: str) -> Section | None:
    """A tab belongs to the section that opens on its area's first tab, whatever its own address is."""
    within = shown.tabs[0].address if shown else path
    return next((section for section in offered if within.startswith(section.address)), None)


def landing_page(account: Account) -> str:
    if account.has_perm("engine.settle_restores") and restores.holding():
        return "restored"
    if Queue(account).changes().exists():
        return "inbox"
    if account.has_perm("accounts.manage_accounts") and _is_new_installation():
        return "people"
    own_work = {
        "approvals.review": "inbox",
        "engine.operate_runs": "dashboard",
        "audit.read_history": "history",
        "engine.start_runs": "runs",
    }
    return next((route for permission, route in own_work.items() if account.has_perm(permission)), "password")


def _is_new_installation() -> bool:
    """With one account and no work, every other page is empty, and that of people has the first steps."""
    return get_user_model().objects.count() == 1 and not Run.objects.exists() and first_steps.done() is not None
