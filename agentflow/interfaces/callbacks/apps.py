"""Listens for settled obligations, and registers what this app's events say."""

from django.apps import AppConfig


class CallbacksConfig(AppConfig):
    name = "agentflow.interfaces.callbacks"

    def ready(self) -> None:
        from agentflow.interfaces.callbacks import subscribing
        from approvals import happenings
        from audit.sentences import Sentence, register

        happenings.happened.connect(subscribing.on_happening)
        register(
            {
                "callback.allowed": Sentence("Callback address allowed", "{actor} allowed callbacks to {about}"),
                "callback.removed": Sentence("Callback address removed", "{actor} stopped callbacks to {about}"),
            }
        )
