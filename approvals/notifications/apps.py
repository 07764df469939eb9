"""Listens for happenings, and registers what this app's events say."""

from django.apps import AppConfig


class NotificationsConfig(AppConfig):
    name = "approvals.notifications"

    def ready(self) -> None:
        from approvals import happenings
        from approvals.notifications import changes, outbox
        from audit.sentences import Sentence, register

        happenings.happened.connect(outbox.note)
        changes.register()
        register(
            {
                "channel.changed": Sentence("Channel set", "{actor} set up or changed a {about} channel"),
                "channel.retried": Sentence("Messages retried", "{actor} had failed {about} messages sent again"),
                "contact.changed": Sentence("Addresses set", "{actor} set where {about} is reached"),
                "contact.chose": Sentence("Channels chosen", "{actor} chose how to be told"),
                "contact.buttons_on": Sentence("Slack buttons on", "{actor} let their Slack account decide for them"),
                "contact.buttons_off": Sentence("Slack buttons off", "{actor} stopped deciding in Slack"),
            }
        )
