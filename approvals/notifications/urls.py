"""The pages about being told, and where Slack sends its clicks."""

from django.urls import path

from approvals.notifications import clicks, views

urlpatterns = [
    path("notifications/", views.choices, name="notifications"),
    path("notifications/channels/", views.channel_list, name="channels"),
    path("notifications/channels/new/<slug:medium>/", views.channel, name="new-channel"),
    path("notifications/channels/<uuid:channel_id>/", views.channel, name="channel"),
    path("notifications/channels/<uuid:channel_id>/test", views.test_channel, name="test-channel"),
    path("notifications/channels/people/<int:account_id>/", views.contact, name="contact"),
    path("notifications/failures/", views.failures, name="failed-messages"),
    path("demo/mail", views.demo_mail, name="demo-mail"),
    # Under /webhooks/, which limits the size of a body from a stranger.
    path("webhooks/slack/clicks", clicks.receive, name="slack-click"),
]
