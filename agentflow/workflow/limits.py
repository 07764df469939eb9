"""How much a run may hold and do. Each is far above real use, and there to stop a mistake early."""

from agentflow.workflow.errors import OverLimit

MAX_VALUE_BYTES = 16 * 1024 * 1024
"""Of a state, a call's arguments, a result, a signal's payload, or a request's evidence."""
WRAPPING = 6
"""Levels of nesting that events and requests may add round a value. It is refused early if they would not fit."""
MAX_SPAWN_BYTES = 256 * 1024 * 1024
MAX_STEPS = 100_000
MAX_CHILDREN = 100_000
MAX_GENERATIONS = 20
MAX_QUEUED_SIGNALS = 10_000


def require_size(encoded: bytes, what: str) -> bytes:
    if len(encoded) > MAX_VALUE_BYTES:
        size, limit = len(encoded) / 2**20, MAX_VALUE_BYTES >> 20
        raise OverLimit({"": f"{what} takes {size:.1f} MB, and the limit is {limit} MB. Keep large content in a File"})
    return encoded
