"""Registers what this app's events say."""

from django.apps import AppConfig


class AuditConfig(AppConfig):
    name = "audit"

    def ready(self) -> None:
        from audit.sentences import Sentence, register

        register(
            {
                "history.verified": Sentence("History verified", "{actor} verified that the history is whole", "good"),
                "history.faulted": Sentence("Fault found", "{actor} found that the history is not whole", "bad"),
                "export.table": Sentence("Table exported", "{actor} exported {about}"),
            }
        )
