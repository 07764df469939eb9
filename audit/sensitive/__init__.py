"""Hiding sensitive values."""
