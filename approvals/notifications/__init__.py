"""Telling people and programs of obligations, through an outbox: by mail, Slack and webhooks."""
