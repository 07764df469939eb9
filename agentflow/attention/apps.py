"""Registers what this app's events say."""

from django.apps import AppConfig


class AttentionConfig(AppConfig):
    name = "agentflow.attention"

    def ready(self) -> None:
        from audit.sentences import Sentence, register

        register({"overdue.seen": Sentence("Overdue requests seen", "{actor} took note of {about}")})
