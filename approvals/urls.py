"""The inbox and the decision page."""

from django.urls import include, path

from approvals import views

urlpatterns = [
    path("", include("approvals.inbox.urls")),
    path("inbox/<uuid:obligation_id>/", views.obligation, name="obligation"),
    path("inbox/<uuid:obligation_id>/files/<uuid:file_id>", views.file, name="obligation-file"),
]
