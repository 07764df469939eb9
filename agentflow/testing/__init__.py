"""Testing workflows on the real engine, with pytest's `agentflow` fixture. Importing this needs no Django."""

from agentflow.testing.handles import Effect, Refused, Request, Run
from agentflow.testing.harness import Harness

__all__ = ["Effect", "Harness", "Refused", "Request", "Run"]
