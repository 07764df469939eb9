"""Runs, effects and signals: the transitions, the worker and the scheduler."""
