"""Talking to PostgreSQL where the ORM will not do."""
