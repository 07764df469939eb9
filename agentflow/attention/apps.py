"""Has each worker stand by for a silent scheduler, and registers what this app's events say."""

from django.apps import AppConfig


class AttentionConfig(AppConfig):
    name = "agentflow.attention"

    def ready(self) -> None:
        from celery.signals import worker_init

        from audit.sentences import Sentence, register

        worker_init.connect(_stand_by)
        register({"overdue.seen": Sentence("Overdue requests seen", "{actor} took note of {about}")})


def _stand_by(**_: object) -> None:
    from agentflow.attention import upkeep

    upkeep.stand_by()
