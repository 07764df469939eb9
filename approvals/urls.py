"""The inbox and the decision page."""

from django.urls import include, path

from approvals.pages import edit_page, outsider_pages, views

urlpatterns = [
    path("", include("approvals.pages.policy_pages")),
    path("", include("approvals.inbox.urls")),
    path("inbox/<uuid:obligation_id>/", views.obligation, name="obligation"),
    path("inbox/<uuid:obligation_id>/files/<uuid:file_id>", views.file, name="obligation-file"),
    path("inbox/<uuid:obligation_id>/images/<uuid:file_id>", views.image, name="obligation-image"),
    path("inbox/<uuid:obligation_id>/edit/", edit_page.edit, name="edit-obligation"),
    path("inbox/<uuid:obligation_id>/link", outsider_pages.share, name="share-question"),
    path("answer/", outsider_pages.open_link, name="open-link"),
    path("answer/<uuid:obligation_id>/", outsider_pages.answer, name="outsider"),
    path("answer/<uuid:obligation_id>/files/<uuid:file_id>", outsider_pages.file, name="outsider-file"),
    path("answer/<uuid:obligation_id>/images/<uuid:file_id>", outsider_pages.image, name="outsider-image"),
]
