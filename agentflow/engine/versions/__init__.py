"""Runs and the code that can carry them on."""
