"""Registers what this app's events say, and how the history's search finds a run by name."""

from django.apps import AppConfig


class EvidenceConfig(AppConfig):
    name = "agentflow.evidence"

    def ready(self) -> None:
        from agentflow.evidence import naming
        from audit import searching
        from audit.sentences import Sentence, register

        searching.register("run", naming.trails)
        register({"export.evidence": Sentence("Evidence exported", "{actor} exported the evidence of {about}")})
