"""Who may use these routes, for tests/pages/test_access.py."""

RULES = {"callbacks": ("POST /callbacks/", {"admin"})}
