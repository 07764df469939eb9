"""The rules pages."""

from django.urls import path

from approvals.rules import views

urlpatterns = [
    path("rules/", views.rules, name="rules"),
    path("rules/export", views.export, name="export-rules"),
    path("rules/<slug:kind>/", views.draft, name="draft-rules"),
]
