"""Hints that something was committed, and the requests that wait for them without a thread."""
