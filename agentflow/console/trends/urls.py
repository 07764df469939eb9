"""The charts, and the lists behind them."""

from django.urls import path

from agentflow.console.trends import reviews, rows, runs, spend

urlpatterns = [
    path("dashboard/flow/", runs.page, name="trends-runs"),
    path("dashboard/flow/events/", rows.events, name="trends-events"),
    path("dashboard/flow/timings/", rows.timings, name="trends-timings"),
    path("dashboard/reviews/", reviews.page, name="trends-reviews"),
    path("dashboard/reviews/requests/", rows.requests, name="trends-requests"),
    path("dashboard/spend/", spend.page, name="trends-spend"),
    path("dashboard/spend/calls/", rows.calls, name="trends-calls"),
]
