"""What only the database's owner can do, by the name that the suite knows it."""

from agentflow.testing.storage import empty, past_the_triggers, set_clock

__all__ = ["empty", "past_the_triggers", "set_clock"]
