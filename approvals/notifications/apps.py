"""Listens for happenings, and registers what this app's events say."""

from django.apps import AppConfig
from django.contrib.auth.signals import user_logged_in


class NotificationsConfig(AppConfig):
    name = "approvals.notifications"

    def ready(self) -> None:
        from approvals import happenings
        from approvals.notifications import changes, contacts, outbox
        from audit.sentences import Sentence, register

        happenings.happened.connect(outbox.note)
        happenings.delegated.connect(outbox.address_delegate)
        user_logged_in.connect(contacts.follow_browser)
        changes.register()
        register(
            {
                "channel.changed": Sentence("Channel set", "{actor} set up or changed a {about} channel"),
                "channel.retried": Sentence("Messages retried", "{actor} had failed {about} messages sent again"),
                "channel.dismissed": Sentence("Messages dismissed", "{actor} gave up failed {about} messages"),
                "contact.changed": Sentence("Addresses set", "{actor} set where {about} is reached"),
                "contact.chose": Sentence("Channels chosen", "{actor} chose how to be told"),
                "contact.zoned": Sentence("Time zone noted", "{actor}'s time zone was taken from their browser"),
                "contact.buttons_on": Sentence("Slack buttons on", "{actor} let their Slack account decide for them"),
                "contact.buttons_off": Sentence("Slack buttons off", "{actor} stopped deciding in Slack"),
                "contact.buttons_withdrawn": Sentence(
                    "Slack buttons withdrawn", "A password reset turned off deciding in Slack for {about}"
                ),
            }
        )
