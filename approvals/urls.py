"""The inbox and the decision page."""

from django.urls import path

from approvals import views

urlpatterns = [
    path("inbox/", views.inbox, name="inbox"),
    path("inbox/<uuid:obligation_id>/", views.obligation, name="obligation"),
    path("inbox/<uuid:obligation_id>/files/<uuid:file_id>", views.file, name="obligation-file"),
]
