"""Registers the engine as an owner of obligations, and what its events say."""

from django.apps import AppConfig


class EngineConfig(AppConfig):
    name = "agentflow.engine"

    def ready(self) -> None:
        from agentflow.engine.models import Run
        from agentflow.engine.owner import RunOwner
        from agentflow.engine.sentences import SENTENCES
        from approvals import owners
        from audit import sentences

        owners.register(Run.subject_kind, RunOwner())
        sentences.register(SENTENCES)
