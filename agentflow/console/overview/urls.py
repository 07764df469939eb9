"""Its routes."""

from django.urls import path

from agentflow.console.overview import dashboard

urlpatterns = [path("dashboard/", dashboard.dashboard, name="dashboard")]
