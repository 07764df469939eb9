"""The pages of long-term memory."""

from django.urls import path

from agentflow.memory import views

urlpatterns = [
    path("memory/", views.namespaces, name="memory"),
    path("memory/<uuid:namespace_id>/", views.namespace, name="namespace"),
    path("memory/<uuid:namespace_id>/empty", views.empty_namespace, name="empty-namespace"),
    path("memory/entries/<uuid:entry_id>/", views.entry, name="entry"),
    path("memory/entries/<uuid:entry_id>/delete", views.delete_entry, name="delete-entry"),
]
