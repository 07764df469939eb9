"""Keeping the processes of `agentflow up` running."""
