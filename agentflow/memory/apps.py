"""Registers what memory's events say, and has each migration try to switch pgvector on."""

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class MemoryConfig(AppConfig):
    name = "agentflow.memory"

    def ready(self) -> None:
        from agentflow.memory import pgvector
        from audit.sentences import Sentence, register

        post_migrate.connect(pgvector.switch_on, sender=self)
        register(
            {
                "memory.written": Sentence("Entry written", "A run of {about} wrote an entry to long-term memory"),
                "memory.forgotten": Sentence(
                    "Entry forgotten", "A run of {about} deleted an entry of long-term memory"
                ),
                "memory.deleted": Sentence("Entry deleted", "{actor} deleted an entry of long-term memory"),
                "memory.expired": Sentence("Entry expired", "An entry of long-term memory expired, and was deleted"),
            }
        )
