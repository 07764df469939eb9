"""The routes of the stop switch, of limits, and of a restored database."""

from django.urls import path

from agentflow.console.switches import limits, restored, stopping

urlpatterns = [
    path("dashboard/stop/", stopping.page, name="stop-switch"),
    path("dashboard/limits/", limits.page, name="limits"),
    path("restores/", restored.page, name="restored"),
    path("restores/settle", restored.settle, name="settle-forgotten"),
    path("restores/finish", restored.finish, name="finish-restore"),
]
