"""An agent that looks up orders, and asks finance before it refunds much."""

from .agent import support
from .orders import SAMPLE_COMPLAINTS

__all__ = ["SAMPLE_COMPLAINTS", "support"]
