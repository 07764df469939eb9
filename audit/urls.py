"""The history pages."""

from django.urls import path

from audit.pages import proof_views, views

urlpatterns = [
    path("history/", views.history, name="history"),
    path("history/proof/", proof_views.proof, name="proof"),
    path("history/proof/checkpoint", proof_views.checkpoint, name="checkpoint"),
    path("history/export/", proof_views.export, name="export"),
    path("history/<uuid:trail>/<int:seq>/", views.event, name="event"),
]
