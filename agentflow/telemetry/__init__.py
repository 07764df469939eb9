"""Logs and traces. They hold ids and names from the code, and never users' data."""
