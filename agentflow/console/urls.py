"""The pages of runs, and the dashboard."""

from django.urls import path

from agentflow.console import dashboard, runs, starting

urlpatterns = [
    path("dashboard/", dashboard.dashboard, name="dashboard"),
    path("runs/", runs.runs, name="runs"),
    path("runs/new/", starting.choose, name="choose-workflow"),
    path("runs/new/<str:name>/", starting.start, name="start-run"),
    path("runs/<uuid:run_id>/", runs.run, name="run"),
    path("runs/<uuid:run_id>/signal", runs.signal, name="signal-run"),
    path("runs/<uuid:run_id>/files/<uuid:file_id>", runs.file, name="run-file"),
    path("runs/<uuid:run_id>/<str:verb>", runs.control, name="control-run"),
]
