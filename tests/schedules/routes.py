"""Who may use these routes, for tests/pages/test_access.py."""

RULES = {
    "schedules": ("GET /dashboard/schedules/", {"operator"}),
    "new-schedule": ("POST /dashboard/schedules/new/?workflow=refund", {"operator"}),
    "schedule": ("GET /dashboard/schedules/{schedule}/", {"operator"}),
    "edit-schedule": ("POST /dashboard/schedules/{schedule}/edit/", {"operator"}),
    "control-schedule": ("POST /dashboard/schedules/{schedule}/run", {"operator"}),
}
