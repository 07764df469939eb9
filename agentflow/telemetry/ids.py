"""The ids of whatever this thread or task is working on, which every line that it logs carries."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OF_A_HELD_RUN = ("run_id", "workflow", "step", "effect_id", "obligation_id")

_in_hand: ContextVar[dict[str, str] | None] = ContextVar("telemetry_ids", default=None)


def current() -> dict[str, str]:
    return _in_hand.get() or {}


def holds(run_id: object) -> bool:
    """Whether this is the worker's thread that has the run. A request names a run too, but not its workflow."""
    return "workflow" in current() and current().get("run_id") == str(run_id)


@contextmanager
def naming(**ids: object) -> Iterator[dict[str, str]]:
    """None takes an id away. The block may add to what it is given."""
    named = {name: str(value) for name, value in (current() | ids).items() if value is not None}
    token = _in_hand.set(named)
    try:
        yield named
    finally:
        _in_hand.reset(token)
