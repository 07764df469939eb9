"""Turns each commit into a hint."""

from django.apps import AppConfig


class LiveConfig(AppConfig):
    name = "agentflow.live"

    def ready(self) -> None:
        from agentflow.live import hints
        from audit import trails

        trails.listeners.append(hints.on_committed)
