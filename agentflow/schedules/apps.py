"""Registers what the events of schedules say, and has erasure reach them."""

from django.apps import AppConfig


class SchedulesConfig(AppConfig):
    name = "agentflow.schedules"

    def ready(self) -> None:
        from agentflow.schedules import erasing
        from audit import labelled
        from audit.sentences import Sentence, register

        labelled.register(labelled.Keeper(erasing.labels, erasing.erase))
        register(
            {
                "schedule.made": Sentence("Schedule made", "{actor} made the schedule {about}"),
                "schedule.changed": Sentence("Schedule changed", "{actor} changed the schedule {about}"),
                "schedule.paused": Sentence("Schedule paused", "{actor} paused the schedule {about}", "waiting"),
                "schedule.resumed": Sentence("Schedule resumed", "{actor} resumed the schedule {about}"),
                "schedule.removed": Sentence("Schedule removed", "{actor} removed the schedule {about}"),
                "schedule.erased": Sentence("Schedule erased", "An erasure by {actor} removed the schedule {about}"),
                "schedule.started": Sentence("Scheduled run started", "The schedule {about} started a run", "good"),
                "schedule.run_by_hand": Sentence("Schedule run by hand", "{actor} ran the schedule {about} by hand"),
                "schedule.skipped": Sentence("Scheduled time skipped", "The schedule {about} skipped a time", "bad"),
                "schedule.missed": Sentence("Scheduled times missed", "The schedule missed {about}", "bad"),
                "schedule.dismissed": Sentence(
                    "Schedule's trouble dismissed", "{actor} dismissed the trouble of the schedule {about}"
                ),
                "schedule.stopped": Sentence(
                    "Schedule stopped", "The schedule was paused, since {about} had lost the right to it", "bad"
                ),
            }
        )
