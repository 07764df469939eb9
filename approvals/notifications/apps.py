"""Listens for happenings, and registers what this app's events say."""

from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "approvals.notifications"

    def ready(self) -> None:
        from approvals import happenings
        from approvals.notifications import outbox
        from audit.sentences import Sentence, register

        happenings.happened.connect(outbox.note)
        register(
            {
                "channel.changed": Sentence("Channel set", "{actor} set up or changed a {about} channel"),
                "channel.retried": Sentence("Messages retried", "{actor} had failed {about} messages sent again"),
                "contact.changed": Sentence("Addresses set", "{actor} set where {about} is reached"),
                "contact.chose": Sentence("Channels chosen", "{actor} chose how to be told"),
            }
        )
