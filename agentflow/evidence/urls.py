"""A decision's story, and evidence bundles."""

from django.urls import path

from agentflow.evidence import views

urlpatterns = [
    path("history/export/evidence/", views.bundle, name="evidence"),
    path("history/<uuid:trail>/decisions/<uuid:obligation_id>/", views.story, name="story"),
    path("history/<uuid:trail>/decisions/<uuid:obligation_id>/files/<uuid:file_id>", views.file, name="story-file"),
]
