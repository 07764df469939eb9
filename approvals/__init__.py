"""Obligations that people owe, their decisions, and the inbox."""
