"""A link by which someone with no account answers one question. It can never approve anything."""

import hashlib
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from uuid import UUID

from approvals import access, owners
from approvals.errors import Malformed, NotAllowed, NotVisible, Outdated
from approvals.models import Kind, Obligation
from audit.access import Account
from audit.clock import Now

OUTSIDER = "outsider:link"
"""The actor of such an answer. No account's name has a colon."""
LONGEST = timedelta(days=30)
COOKIE = "agentflow_link"


@dataclass(frozen=True)
class Link:
    token: str

    @property
    def digest(self) -> bytes:
        return hashlib.sha256(self.token.encode(errors="replace")).digest()


def issue(obligation_id: UUID, account: Account, valid_for: timedelta = timedelta(days=7)) -> tuple[Link, datetime]:
    """A new link, and when it expires. Any earlier one stops working. Only its digest is stored."""
    if (seen := access.find(account, obligation_id)) is None:
        raise NotVisible
    if seen.kind != Kind.QUESTION or not seen.request.get("outsiders"):
        raise NotAllowed("This request cannot be passed to someone without an account.")
    if not timedelta() < valid_for <= LONGEST:
        raise Malformed("valid_for", f"A link can last up to {LONGEST.days} days.")
    link = Link(secrets.token_urlsafe(32))
    with owners.locked(seen) as (trail, obligation):
        if not obligation.is_pending or obligation.deadline is None:
            raise Outdated(f"This question is {obligation.status}.")
        access.standing(account, obligation)
        obligation.link_digest, obligation.link_until = link.digest, min(trail.now + valid_for, obligation.deadline)
        obligation.save(update_fields=["link_digest", "link_until"])
        trail.append(
            "question.shared", actor=account.username, ref=obligation.id, data={"until": obligation.link_until}
        )
    return link, obligation.link_until


def find(link: Link) -> Obligation | None:
    live = Obligation.objects.filter(kind=Kind.QUESTION, link_digest=link.digest, link_until__gt=Now())
    return live.select_related("keyring").first()


def ever_opened_by(link: Link) -> Obligation | None:
    return Obligation.objects.filter(link_digest=link.digest).first()
