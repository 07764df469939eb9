"""The inbox's routes."""

from django.urls import path

from approvals.inbox import views

urlpatterns = [
    path("inbox/", views.inbox, name="inbox"),
]
