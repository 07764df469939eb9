"""Registers the engine as an owner of obligations, its actions, what its events say, and the guard on logs."""

from django.apps import AppConfig


class EngineConfig(AppConfig):
    name = "agentflow.engine"

    def ready(self) -> None:
        from agentflow.engine.history import copies, searching
        from agentflow.engine.history.exporting import EFFECTS
        from agentflow.engine.history.sentences import SENTENCES
        from agentflow.engine.models import Run
        from agentflow.engine.reviews.owner import RunOwner
        from agentflow.workflow import redacting
        from agentflow.workflow.actions import actions
        from approvals import owners
        from approvals.rules import known_actions
        from audit import exporting, sentences, verification

        owners.register(Run.subject_kind, RunOwner())
        known_actions.register(lambda: {name: each.parameter_names for name, each in actions.newest().items()})
        searching.register()
        exporting.TABLES["effects"] = EFFECTS
        verification.copies.register(copies.copies)
        sentences.register(SENTENCES)
        redacting.guard_logs()
