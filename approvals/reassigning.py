"""Putting a request before someone else: a reviewer hands it to a person, and an admin moves it to a group."""

from django.db.models import Q

from approvals import access, happenings, owners, staffing
from approvals.errors import Malformed, NotAllowed, Outdated
from approvals.models import Delegation, Obligation
from approvals.rules import judging, versions
from audit.access import Account, as_it_is_now
from audit.clock import Now


def hand(seen: Obligation, account: Account, to: Account) -> None:
    with owners.locked(seen) as (trail, obligation):
        if reason := why_not_hand(_now(account), obligation):
            raise NotAllowed(reason)
        if (taker := as_it_is_now(to)) is None or why_not_hand(taker, obligation):
            raise Malformed("person", f"{to.username} cannot decide this request.")
        if obligation.assignee != to.username:
            obligation.assignee = to.username
            obligation.save(update_fields=["assignee"])
            trail.append("obligation.handed", actor=account.username, about=to.username, ref=obligation.id)
            happenings.announce(trail, obligation, "addressed")


def move(seen: Obligation, account: Account, group: str, *, stage: int) -> None:
    """`stage` is the one that the admin saw. Approvals that it already has still count."""
    with owners.locked(seen) as (trail, obligation):
        if reason := why_not_move(_now(account), obligation):
            raise NotAllowed(reason)
        if stage != obligation.stage:
            raise Outdated("This request has gone on to another stage since you saw it.")
        if group not in staffing.roster():
            raise Malformed("group", f"No reviewer is in {group}.")
        if obligation.action and (
            why := judging.exceeded_limit(versions.current().document, judging.Case.of(obligation.request), group)
        ):
            raise Malformed("group", why)
        obligation.moves[str(stage)] = group
        earlier, obligation.reviewers = obligation.reviewers, obligation.groups_at(stage)
        if earlier == obligation.reviewers:
            return
        obligation.audience = list(dict.fromkeys([*obligation.audience, group]))
        # Whoever chooses the judges is not one of them, in person or through a delegate.
        obligation.barred = list(dict.fromkeys([*obligation.barred, account.username]))
        obligation.assignee = ""
        obligation.save(update_fields=["reviewers", "audience", "barred", "assignee", "moves"])
        data = {"stage": stage, "from": earlier}
        trail.append("obligation.moved", actor=account.username, about=group, ref=obligation.id, data=data)
        happenings.announce(trail, obligation, "addressed")


def takers(obligation: Obligation) -> list[Account]:
    """Everyone to whom it could be handed."""
    delegates = Delegation.objects.filter(ends_at__gt=Now()).values("delegate")
    near = access.reviewers().filter(Q(groups__name__in=obligation.reviewers) | Q(pk__in=delegates)).distinct()
    loaded = map(as_it_is_now, near.order_by("username"))
    return [each for each in loaded if each and not why_not_hand(each, obligation)]


def is_offered(obligation: Obligation, account: Account) -> bool:
    return not (why_not_hand(account, obligation) and why_not_move(account, obligation))


def why_not_hand(account: Account, obligation: Obligation) -> str | None:
    """It takes someone who could decide it, were it not for anyone's claim."""
    return _why_fixed(account, obligation) or access.why_not(account, obligation.unclaimed())


def why_not_move(account: Account, obligation: Obligation) -> str | None:
    if not may_move(account):
        return "Only an admin can move a request to another group."
    if reason := _why_fixed(account, obligation):
        return reason
    if access.is_own(account, obligation):
        return "This is your own request, so another admin must move it."
    if why := obligation.stages[obligation.stage].get("why"):
        return f"This stage cannot be moved to another group. {why}"
    return None


def may_move(account: Account) -> bool:
    return account.has_perm("accounts.manage_accounts") and not account.has_perm("approvals.act_as_agent")


def _why_fixed(account: Account, obligation: Obligation) -> str | None:
    if not obligation.is_pending:
        return f"This request is already {obligation.status}."
    if not access.is_for_groups(obligation):
        return "This is not addressed to a group, so it cannot be reassigned."
    if account.username in obligation.counted:
        return "You have approved this request, so you cannot choose who else does."
    return None


def _now(account: Account) -> Account:
    if (current := as_it_is_now(account)) is None:
        raise NotAllowed("Your account has been switched off.")
    return current
