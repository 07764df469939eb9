"""Claiming a request, so that two people do not work on the same one."""

from approvals import access, owners
from approvals.errors import NotAllowed, Outdated
from approvals.models import Obligation
from audit.access import Account


def claim(seen: Obligation, account: Account, holder: str = "") -> None:
    """`holder` is whose claim the person saw, so that nobody takes a request over without meaning to."""
    _hand(seen, account, holder, to=account.username)


def release(seen: Obligation, account: Account, holder: str) -> None:
    _hand(seen, account, holder, to="")


def could_decide(account: Account, obligation: Obligation) -> bool:
    """Were it not for anyone's claim."""
    return _why_not(account, obligation) is None


def _hand(seen: Obligation, account: Account, holder: str, *, to: str) -> None:
    with owners.locked(seen) as (trail, obligation):
        if not access.is_for_groups(obligation):
            raise NotAllowed("Only a request to a group of reviewers can be claimed.")
        if reason := _why_not(account, obligation):
            raise NotAllowed(reason)
        if (earlier := obligation.assignee) == to:
            return
        if earlier not in ("", holder):
            raise Outdated(f"{earlier} has claimed this request in the meantime.")
        obligation.assignee = to
        obligation.save(update_fields=["assignee"])
        what = ("taken_over" if earlier else "claimed") if to else "released"
        trail.append(f"obligation.{what}", actor=account.username, about=earlier, ref=obligation.id)


def _why_not(account: Account, obligation: Obligation) -> str | None:
    if not obligation.is_pending:
        return f"This request is already {obligation.status}."
    if account.username in obligation.counted:
        return "Your approval, or one given for you, already counts."
    return access.why_not(account, obligation.unclaimed())
