"""Who may keep schedules, and who may read one's input."""

from collections.abc import Iterable

from agentflow.accounts.models import Account
from agentflow.accounts.people import OWNER
from agentflow.engine import access as runs
from agentflow.schedules.models import Schedule
from audit import access


def may_schedule(account: access.Account) -> bool:
    return runs.may_operate(account) and runs.may_start(account)


def may_read_input(account: access.Account | None, schedule: Schedule) -> bool:
    """It becomes state, which an operator reads only if it is their own. Without an account, the owner asks."""
    return account is None or account.username == schedule.input_by or account.has_perm("engine.read_runs")


def without_the_right(names: Iterable[str]) -> set[str]:
    asked = set(names) - {OWNER}
    return asked - {each.username for each in Account.objects.filter(username__in=asked) if may_schedule(each)}


def names_of(account: access.Account | None) -> list[str]:
    """The actor, and then whoever stands behind it."""
    return [account.username, *getattr(account, "behind", ())] if account else [OWNER]
