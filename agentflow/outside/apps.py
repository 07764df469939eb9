"""Registers who stands behind a free-standing obligation, the export of their calls, and what this app's events say."""

from django.apps import AppConfig


class OutsideConfig(AppConfig):
    name = "agentflow.outside"

    def ready(self) -> None:
        from agentflow.outside import copies
        from agentflow.outside.exporting import CALLS
        from agentflow.outside.owner import OutsideOwner
        from approvals import owners
        from approvals.models import Obligation
        from audit import exporting, verification
        from audit.sentences import Sentence, register

        for kind in ("", Obligation.subject_kind):
            owners.register(kind, OutsideOwner())
        exporting.TABLES["outside"] = CALLS
        verification.copies.register(copies.copies)
        register(
            {
                "call.redeemed": Sentence("Approval redeemed", "{actor} took the approval, to call {about}"),
                "call.done": Sentence("Outside call done", "{about} is done, by the word of {actor}", "good"),
                "call.failed": Sentence("Outside call failed", "{about} failed, by the word of {actor}", "bad"),
                "call.in_doubt": Sentence(
                    "Outside call in doubt", "{about} is in doubt, and waits for a person", "bad"
                ),
                "call.dropped": Sentence("Outside call dropped", "The approval of {about} can no longer be used"),
                "call.recalled": Sentence(
                    "Outside call recalled", "{about} had been made before the database was restored", "waiting"
                ),
                "call.passed": Sentence("Outside call passed", "{actor} called {about}, which needed no approval"),
                "call.refused": Sentence("Outside call refused", "A call of {actor} to {about} was refused", "bad"),
            }
        )
