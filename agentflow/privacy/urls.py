"""The pages of erasure, legal holds and retention periods."""

from django.urls import path

from agentflow.privacy import views

urlpatterns = [
    path("privacy/", views.overview, name="privacy"),
    path("privacy/erase/", views.erase, name="erase"),
    path("privacy/erasures/<uuid:erasure_id>/", views.erasure, name="erasure"),
    path("privacy/holds/new/", views.place_hold, name="place-hold"),
    path("privacy/holds/<uuid:hold_id>/lift/", views.lift_hold, name="lift-hold"),
    path("privacy/periods/", views.set_periods, name="set-periods"),
]
