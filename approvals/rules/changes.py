"""Changing the policy or an account's groups: at once, or through the inbox when a second admin must agree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group
from django.db import transaction
from django.urls import reverse

from approvals import obligations
from approvals.errors import Malformed, NotAllowed, Outdated
from approvals.models import Obligation, Status
from approvals.owners import Milestone, Reading
from approvals.rules import document, versions
from approvals.rules.document import Document
from approvals.rules.models import POLICY_ID, Policy
from audit.access import ROLE_PREFIX, Account, as_it_is_now
from audit.database import acting
from audit.models import Event
from audit.trails import Trail

ADMINS = ROLE_PREFIX + "admin"
COMMAND_LINE = "owner"
REACH = (
    "A rule that rejects also stops calls that already wait, unless it uses a total. "
    "Routes and limits apply only to new calls."
)
_TIMEOUT = timedelta(days=7)
_RULES, _ACCOUNT = "change-rules", "change-account"
_TOO_FEW = "While changes need a second admin, there must be at least two admins."

others: dict[str, Callable[[Obligation], bool]] = {}
"""By action, what settles a change that another app has proposed. It gives whether the change was applied."""


def save(new: Document, based_on: int | None, admin: Account | None) -> Obligation | None:
    """Gives the request, if a second admin must agree first. Without `admin`, it comes from the command line."""
    if admin is not None and not ((now := as_it_is_now(admin)) and now.has_perm("rules.change_rules")):
        raise NotAllowed("Only an admin can change the rules.")
    with _locked() as trail:
        old = versions.current()
        if based_on not in (None, old.number):
            raise Outdated(f"This change starts from version {based_on}, and the rules are now at {old.number}.")
        if not (rows := document.differences(old.document, new)):
            return None
        if new.second_admin and len(_admins()) < 2:
            raise Malformed("second_admin", _TOO_FEW)
        if not old.document.second_admin:
            versions.store(trail, new, admin.username if admin else COMMAND_LINE)
            return None
        change = {"based_on": old.number, **document.patch(old.document, new)}
        return _propose(trail, admin, _RULES, f"Change the rules: {', '.join(row[0] for row in rows)}", change, rows)


def set_groups(
    account: Account, names: Sequence[str], is_active: bool, admin: Account | None, cautions: Sequence[list[str]]
) -> Obligation | None:
    """Roles are groups too. Switching an account off never waits. `cautions` are further rows for the request."""
    if not versions.current().document.second_admin:
        _assign(account, names, is_active)
        return None
    with _locked() as trail:
        account.refresh_from_db()
        if not _leaves_two_admins(account, names, is_active):
            raise Malformed("groups", _TOO_FEW)
        if account.is_active and not is_active:
            _assign(account, _standing(account)["groups"], False)
            actor = admin.username if admin else COMMAND_LINE
            trail.append("policy.account_changed", actor=actor, about=account.username, data=_standing(account))
        old = _standing(account)
        new: dict[str, Any] = {"groups": sorted(set(names)), "active": is_active}
        if old == new:
            return None
        was, now = _roles_and_groups(old["groups"]), _roles_and_groups(new["groups"])
        rows: list[list[Any]] = [[what, was[what], now[what]] for what in was if was[what] != now[what]]
        rows += [["Active", old["active"], is_active]] if old["active"] != is_active else []
        change = {"account": account.username, "was": old, "now": new}
        title = f"Change the roles and groups of {account.username}"
        return _propose(trail, admin, _ACCOUNT, title, change, [*rows, *cautions])


def waiting_for(account: Account) -> list[Obligation]:
    """The proposed changes to its roles and groups."""
    pending = Obligation.objects.filter(owner_id=POLICY_ID, action=_ACCOUNT, status=Status.PENDING)
    return [each for each in pending if each.request["arguments"]["account"] == account.username]


def propose(admin: Account, action: str, title: str, change: dict[str, Any], rows: list[list[Any]]) -> Obligation:
    """For one of the `others`. Each row is what changes, what it was and what it becomes."""
    with _locked() as trail:
        return _propose(trail, admin, action, title, change, rows)


@contextmanager
def _locked() -> Iterator[Trail[Policy]]:
    with transaction.atomic():
        yield (trail := versions.lock())
        if trail.events:
            trail.save()


def _propose(
    trail: Trail[Policy], admin: Account | None, action: str, title: str, change: dict[str, Any], rows: list[list[Any]]
) -> Obligation:
    proposer = admin.username if admin else COMMAND_LINE
    table = {"block": "table", "title": "What changes", "columns": ["What", "Was", "Becomes"], "rows": rows}
    request = obligations.Request(
        title=title,
        asked_by=proposer,
        started_by=proposer,
        action=action,
        action_version=1,
        arguments=change,
        reviewers=[ADMINS],
        # The command line names nobody, so any one admin could be approving their own change.
        quorum=1 if admin else 2,
        barred=[proposer],
        timeout=_TIMEOUT,
        bulk=False,
        evidence=[{**table, "totals": {}}],
        wording={
            "button": "Approve this change",
            "approved": "it takes effect at once, unless what it changes has changed meanwhile.",
            "rejected": "nothing changes.",
            "timed_out": "it expires, and nothing changes.",
        },
    )
    return obligations.open_for(trail, request)


def _admins() -> set[str]:
    people = get_user_model().objects.filter(is_active=True, groups__name=ADMINS)
    return set(people.exclude(groups__name=ROLE_PREFIX + "agent").values_list("username", flat=True))


def _leaves_two_admins(account: Account, names: Sequence[str], is_active: bool) -> bool:
    """Or at least no fewer. An identity provider can leave one, who must still be able to switch others off."""
    stays, admins = is_active and ADMINS in names and ROLE_PREFIX + "agent" not in names, _admins()
    return stays or account.username not in admins or len(admins) > 2


def _standing(account: Account) -> dict[str, Any]:
    return {"groups": sorted(account.groups.values_list("name", flat=True)), "active": account.is_active}


def _roles_and_groups(names: Sequence[str]) -> dict[str, str]:
    roles = [name.removeprefix(ROLE_PREFIX) for name in names if name.startswith(ROLE_PREFIX)]
    groups = [name for name in names if not name.startswith(ROLE_PREFIX)]
    return {"Roles": ", ".join(roles) or "None", "Groups": ", ".join(groups) or "None"}


def _assign(account: Account, names: Sequence[str], is_active: bool) -> None:
    account.groups.set([Group.objects.get_or_create(name=name)[0] for name in names])
    if account.is_active != is_active:
        account.is_active = is_active
        account.save(update_fields=["is_active"])


class PolicyOwner:
    """A proposed change applies in the commit that approves it."""

    def lock(self, owner_id: UUID) -> Trail[Policy]:
        return versions.lock()

    def settled(self, trail: Trail[Policy], obligation: Obligation) -> None:
        is_approved, other = obligation.status == Status.APPROVED, others.get(obligation.action)
        is_applied = other(obligation) if other else is_approved and self._apply(trail, obligation)
        if is_approved and not is_applied:
            trail.append("policy.stale", ref=obligation.id)

    def _apply(self, trail: Trail[Policy], obligation: Obligation) -> bool:
        change, proposer = obligation.request["arguments"], obligation.started_by
        if obligation.action == _RULES:
            if fits := change["based_on"] == trail.subject.version:
                versions.store(trail, document.patched(versions.current().document, change), proposer, obligation.id)
            return bool(fits)
        account, new = get_user_model().objects.get(username=change["account"]), change["now"]
        if _standing(account) != change["was"] or not _leaves_two_admins(account, new["groups"], new["active"]):
            return False
        acting.declare(proposer, f"as approved in request {obligation.id}")
        _assign(account, new["groups"], new["active"])
        trail.append("policy.account_changed", actor=proposer, about=account.username, ref=obligation.id, data=new)
        return True

    def progress(self, obligation: Obligation) -> list[Milestone]:
        if obligation.status != Status.APPROVED:
            return []
        if Event.objects.filter(trail=POLICY_ID, kind="policy.stale", ref=obligation.id).exists():
            return [Milestone("Not applied: something else was changed first. Propose it again.", "bad")]
        return [Milestone("Applied", "good", obligation.settled_at)]

    def mishaps(self, approved: Sequence[Obligation]) -> dict[UUID, str]:
        stale = Event.objects.filter(trail=POLICY_ID, kind="policy.stale", ref__in=[each.id for each in approved])
        return {ref: "not applied" for ref in stale.values_list("ref", flat=True) if ref}

    def address(self, obligation: Obligation, account: Account) -> str | None:
        return reverse("rules") if account.has_perm("rules.read_rules") else None

    def read_answer(self, obligation: Obligation, answer: dict[str, Any]) -> Reading:
        raise Malformed("answer", "A change to the rules takes no answer.")

    def read_arguments(self, obligation: Obligation, edited: dict[str, Any]) -> Reading:
        raise Malformed("arguments", "A change to the rules cannot be edited.")

    def revised(self, trail: Any, obligation: Obligation, reading: Reading) -> None:
        raise Malformed("arguments", "A change to the rules cannot be edited.")
