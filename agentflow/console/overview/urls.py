"""Its routes."""

from django.urls import path

from agentflow.console.overview import clearing, dashboard, listing, workers

urlpatterns = [
    path("dashboard/", dashboard.dashboard, name="dashboard"),
    path("dashboard/workers/", workers.workers, name="workers"),
    path("dashboard/attention/<slug:kind>/", listing.listing, name="attention"),
    path("dashboard/attention/failed/<slug:group>/retry", clearing.retry_group, name="retry-group"),
    path("dashboard/attention/failed/<slug:group>/cancel", clearing.cancel_group, name="cancel-group"),
    path("dashboard/attention/overdue/seen", clearing.mark_overdue_as_seen, name="overdue-seen"),
]
