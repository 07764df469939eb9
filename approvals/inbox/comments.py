"""What reviewers say to each other about a request: events on its trail, and no part of what is approved."""

from dataclasses import dataclass
from datetime import datetime

from approvals import owners
from approvals.errors import NotAllowed
from approvals.inbox import claims
from approvals.models import Obligation
from audit.access import Account
from audit.database import rows
from audit.models import Event

KIND = "obligation.commented"
MAX_COMMENTS = 200
_OF_A_REQUEST = "trail = %s AND ref = %s AND kind = %s ORDER BY seq"


@dataclass(frozen=True)
class Comment:
    by: str
    at: datetime
    text: str


def may_comment(account: Account, obligation: Obligation) -> bool:
    return claims.could_decide(account, obligation) or obligation.decisions.filter(account_id=account.pk).exists()


def add(seen: Obligation, account: Account, text: str) -> None:
    with owners.locked(seen) as (trail, obligation):
        if not may_comment(account, obligation):
            raise NotAllowed("Only those who may decide this request, or have decided it, can comment.")
        if Event.objects.filter(trail=obligation.trail_id, ref=obligation.id, kind=KIND).count() >= MAX_COMMENTS:
            raise NotAllowed(f"A request can have up to {MAX_COMMENTS} comments.")
        trail.append(KIND, actor=account.username, ref=obligation.id, data={"comment": text})


def on(obligation: Obligation) -> list[Comment]:
    events = rows.where(Event, _OF_A_REQUEST, obligation.trail_id, obligation.id, KIND)
    return [Comment(each.actor, each.at, each.read(obligation.cipher).data["comment"]) for each in events]
