"""Who may use these routes, for tests/pages/test_access.py."""

RULES = {
    "workers": ("GET /dashboard/workers/", {"operator"}),
    "attention": ("GET /dashboard/attention/failed/", {"operator"}),
    "retry-group": ("POST /dashboard/attention/failed/0123456789abcdef/retry", {"operator"}),
    "cancel-group": ("POST /dashboard/attention/failed/0123456789abcdef/cancel", {"operator"}),
    "overdue-seen": ("POST /dashboard/attention/overdue/seen", {"operator"}),
    # No session opens it, with any method. A token does open a GET: see test_metrics.py.
    "metrics": ("POST /metrics", set()),
}
