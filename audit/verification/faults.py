"""What verification finds, and which of two findings came first."""

import math
from typing import Self
from uuid import UUID


class Fault(Exception):
    """The message is a whole sentence."""

    trail: UUID | None = None
    seq: int | None = None
    order: float = math.inf
    """The id of the event concerned, or else that of a later one, where either is known."""

    @classmethod
    def at(cls, subject: str, trail: UUID, seq: int, problem: str, *, order: float = math.inf) -> Self:
        fault = cls(f"Event {seq} of {subject} {trail} {problem}")
        fault.trail, fault.seq, fault.order = trail, seq, order
        return fault


def earliest(one: Fault | None, other: Fault | None) -> Fault | None:
    """`one` wins a tie, unless it names no event."""
    if one is None or other is None:
        return one or other
    return other if (other.order, other.trail is None) < (one.order, one.trail is None) else one
