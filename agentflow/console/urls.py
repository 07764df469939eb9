"""The pages of runs."""

from django.urls import path

from agentflow.console import (
    agents,
    correcting,
    costs,
    credentials,
    retrying,
    revealing,
    rolling_back,
    runs,
    starting,
    travelling,
)

urlpatterns = [
    path("costs/", costs.costs, name="costs"),
    path("credentials/", credentials.page, name="credentials"),
    path("runs/", runs.runs, name="runs"),
    path("runs/retry", retrying.retry, name="retry-runs"),
    path("runs/new/", starting.choose, name="choose-workflow"),
    path("runs/new/<str:name>/", starting.start, name="start-run"),
    path("runs/<uuid:run_id>/", runs.run, name="run"),
    path("runs/<uuid:run_id>/events/<int:seq>/", travelling.event, name="run-event"),
    path("runs/<uuid:run_id>/events/<int:seq>/fork/", travelling.fork, name="fork-run"),
    path("runs/<uuid:run_id>/events/<int:seq>/case", travelling.save_case, name="save-case"),
    path("runs/<uuid:run_id>/rollback/", rolling_back.roll_back, name="roll-back-run"),
    path("runs/<uuid:run_id>/correct/", correcting.correct, name="correct-run"),
    path("runs/<uuid:run_id>/shown/<int:ordinal>/", agents.shown, name="run-shown"),
    path("runs/<uuid:run_id>/drop-context", agents.drop_context, name="drop-context"),
    path("runs/<uuid:run_id>/reveal", revealing.reveal, name="reveal"),
    path("mask-again", revealing.mask_again, name="mask-again"),
    path("runs/<uuid:run_id>/signal", runs.signal, name="signal-run"),
    path("runs/<uuid:run_id>/files/<uuid:file_id>", runs.file, name="run-file"),
    path("runs/<uuid:run_id>/<str:verb>", runs.control, name="control-run"),
]
