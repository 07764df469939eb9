"""Who may open the charts and their lists, for tests/pages/test_access.py."""

RULES = {
    "trends-runs": ("GET /dashboard/flow/", {"operator"}),
    "trends-events": ("GET /dashboard/flow/events/", {"operator"}),
    "trends-timings": ("GET /dashboard/flow/timings/", {"operator"}),
    "trends-reviews": ("GET /dashboard/reviews/", {"operator"}),
    "trends-requests": ("GET /dashboard/reviews/requests/", {"operator"}),
    "trends-spend": ("GET /dashboard/spend/", {"operator"}),
    "trends-calls": ("GET /dashboard/spend/calls/", {"operator"}),
}
