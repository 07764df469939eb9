"""Requests that only someone who has just signed in may approve."""

from datetime import datetime, timedelta

from approvals.errors import NeedsFreshSignIn
from approvals.models import Obligation


def demanded(obligation: Obligation) -> timedelta | None:
    """How old the approver's sign-in may be, if that matters."""
    within: timedelta | None = obligation.request.get("fresh_sign_in")
    return within


def is_lacking(obligation: Obligation, signed_in_at: datetime | None, now: datetime) -> bool:
    """A token, a button in chat and a rule have no sign-in at all."""
    within = demanded(obligation)
    return within is not None and (signed_in_at is None or now - signed_in_at > within)


def require(obligation: Obligation, signed_in_at: datetime | None, now: datetime) -> None:
    if is_lacking(obligation, signed_in_at, now):
        raise NeedsFreshSignIn
