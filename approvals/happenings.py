"""What people may need to be told of an obligation, announced inside the transaction in which it happens."""

from typing import Any, Literal

from django.dispatch import Signal

from approvals.models import Obligation
from audit.trails import Trail

What = Literal[
    "addressed", "settled", "reminded", "escalated", "undecidable", "decidable", "call_failed", "call_landed"
]
"""`addressed`: it has come before other people, or anew: opened, edited, passed to its next stage, or reassigned."""

happened = Signal()
"""Sent with `trail`, `obligation` and `what`. A receiver may write rows, and must make no network call."""

delegated = Signal()
"""Sent with `delegation`, on the same terms, when one is given."""


def announce(trail: Trail[Any], obligation: Obligation, what: What) -> None:
    happened.send(sender=Obligation, trail=trail, obligation=obligation, what=what)
