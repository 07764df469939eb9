"""Registers what the events of erasure, retention and legal holds say, and has memory heed the holds."""

from django.apps import AppConfig


class PrivacyConfig(AppConfig):
    name = "agentflow.privacy"

    def ready(self) -> None:
        from agentflow.memory import objections
        from agentflow.privacy import copies, holds
        from audit import verification
        from audit.sentences import Sentence, register

        objections.register(holds.on_runs)
        verification.copies.register(copies.copies)
        register(
            {
                "erasure.ordered": Sentence("Erasure ordered", "{actor} ordered the erasure of {about}"),
                "erasure.due": Sentence("Retention period over", "A retention period ended for {about}"),
                "erasure.reapplied": Sentence(
                    "Erasure applied again", "An erasure that {about} had ordered was applied again after a restore"
                ),
                "erasure.applied": Sentence("Erased", "{actor} erased this {about}"),
                "erasure.transcript": Sentence("Context erased", "The context expired, and was erased"),
                "erasure.finished": Sentence("Erasure finished", "The erasure was finished", "good"),
                "hold.placed": Sentence("Legal hold placed", "{actor} placed a legal hold on {about}"),
                "hold.lifted": Sentence("Legal hold lifted", "{actor} lifted a legal hold on {about}"),
                "retention.set": Sentence("Periods set", "{actor} set the retention periods of {about}"),
                "retention.lifted": Sentence("Periods lifted", "{actor} lifted the retention periods of {about}"),
            }
        )
