"""A call from its intent to its outcome, and what it may be given."""
