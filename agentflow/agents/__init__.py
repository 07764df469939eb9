"""Agents: a model loop built from moves, so that it has every guarantee of a workflow."""
