"""Has each worker gather the timings that the engine announces."""

from django.apps import AppConfig


class FiguresConfig(AppConfig):
    name = "agentflow.figures"

    def ready(self) -> None:
        from celery.signals import worker_init

        from agentflow.figures import gathering

        # Not in every process: one that runs an author's tests must get no thread that writes behind their back.
        worker_init.connect(gathering.until_exit)
