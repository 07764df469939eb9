"""The routes of schedules."""

from django.urls import path

from agentflow.schedules import views

urlpatterns = [
    path("dashboard/schedules/", views.schedules, name="schedules"),
    path("dashboard/schedules/new/", views.new, name="new-schedule"),
    path("dashboard/schedules/<uuid:schedule_id>/", views.schedule, name="schedule"),
    path("dashboard/schedules/<uuid:schedule_id>/edit/", views.edit, name="edit-schedule"),
    path("dashboard/schedules/<uuid:schedule_id>/<str:verb>", views.control, name="control-schedule"),
]
