"""The history pages."""

from django.urls import path

from audit import views

urlpatterns = [
    path("history/", views.history, name="history"),
    path("history/<uuid:trail>/<int:seq>/", views.event, name="event"),
]
