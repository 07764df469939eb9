"""Erasure, retention periods and legal holds."""
