"""Registers what this app's events say."""

from django.apps import AppConfig


class EvidenceConfig(AppConfig):
    name = "agentflow.evidence"

    def ready(self) -> None:
        from audit.sentences import Sentence, register

        register({"export.evidence": Sentence("Evidence exported", "{actor} exported the evidence of {about}")})
