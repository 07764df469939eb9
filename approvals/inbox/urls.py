"""The inbox's routes."""

from django.urls import path

from approvals.inbox import views

urlpatterns = [
    path("inbox/", views.inbox, name="inbox"),
    path("inbox/filters", views.save_filter, name="save-filter"),
    path("inbox/bulk/", views.decide_together, name="bulk"),
    path("inbox/<uuid:obligation_id>/claim", views.claim, name="claim"),
    path("inbox/<uuid:obligation_id>/snooze", views.snooze, name="snooze"),
    path("inbox/<uuid:obligation_id>/comments", views.comment, name="comment"),
]
