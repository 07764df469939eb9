"""Who may use these routes, for tests/pages/test_access.py."""

RULES = {
    "stop-switch": ("GET /dashboard/stop/", {"operator", "admin"}),
    "limits": ("GET /dashboard/limits/", {"operator"}),
    "restored": ("GET /restores/", {"operator", "admin"}),
    "settle-forgotten": ("POST /restores/settle", {"admin"}),
    "finish-restore": ("POST /restores/finish", {"admin"}),
}
