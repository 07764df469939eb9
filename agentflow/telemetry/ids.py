"""The ids of whatever this thread or task is working on, which every line that it logs carries."""

from contextvars import ContextVar

OF_A_HELD_RUN = ("run_id", "workflow", "step", "effect_id", "obligation_id")

_in_hand: ContextVar[dict[str, str] | None] = ContextVar("telemetry_ids", default=None)


def current() -> dict[str, str]:
    return _in_hand.get() or {}


def holds(run_id: object) -> bool:
    """Whether this is the worker's thread that has the run. A request names a run too, but not its workflow."""
    return "workflow" in current() and current().get("run_id") == str(run_id)


class Naming:
    """Adds ids for a block, which may add to what it is given. None takes an id away."""

    def __init__(self, **ids: object) -> None:
        self._ids = ids

    def __enter__(self) -> dict[str, str]:
        named = dict(current())
        for name, value in self._ids.items():
            if value is None:
                named.pop(name, None)
            else:
                named[name] = str(value)
        self._token = _in_hand.set(named)
        return named

    def __exit__(self, *_: object) -> None:
        _in_hand.reset(self._token)
