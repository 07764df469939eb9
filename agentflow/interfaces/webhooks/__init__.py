"""Inbound webhooks: signed events that start and signal runs."""
