"""Encrypted, append-only history: one hash chain for each subject."""
