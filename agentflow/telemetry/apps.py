"""Has each committed event logged, and shown in its run's trace."""

from django.apps import AppConfig


class TelemetryConfig(AppConfig):
    name = "agentflow.telemetry"

    def ready(self) -> None:
        from agentflow.telemetry import events
        from audit import trails

        trails.listeners.append(events.on_committed)
