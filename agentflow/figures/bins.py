"""Times as counts in bins, each a tenth longer than the last. Unlike percentiles, those can be added up."""

import math
from collections.abc import Mapping

SHORTEST = 0.001
"""The first bin holds all that took no longer."""
_GROWTH = 1.1


def of(seconds: float) -> str:
    return str(math.ceil(math.log(max(seconds / SHORTEST, 1)) / math.log(_GROWTH)))


def percentile(counts: Mapping[str, int], percent: int) -> float | None:
    """By nearest rank, in seconds. It is within 5% of the true time, and 0 for one in the first bin."""
    left = -(-sum(counts.values()) * percent // 100)
    for name in sorted(counts, key=int):
        if (left := left - counts[name]) <= 0:
            return SHORTEST * _GROWTH ** (int(name) - 0.5) if int(name) else 0.0
    return None
