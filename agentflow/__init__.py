"""Durable workflows for AI agents, with human approval and an audit trail."""
