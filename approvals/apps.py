"""Registers what this app's events say."""

from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from audit.sentences import Sentence, register

        register(
            {
                "obligation.opened": Sentence("Approval asked", "Asked {about} for approval", "waiting"),
                "doubt.opened": Sentence("Doubt raised", "Asked operators whether {about} happened", "waiting"),
                "undo_failed.opened": Sentence("Undo failed", "Told operators that {about} was not undone", "bad"),
                "repeat.opened": Sentence("Repeat asked", "Asked operators whether to make {about} again", "waiting"),
                "decision.approve": Sentence("A person approved", "{actor} approved", "good"),
                "decision.reject": Sentence("A person rejected", "{actor} rejected", "bad"),
                "decision.answer": Sentence("A person answered", "{actor} answered"),
                "obligation.approved": Sentence("Request approved", "The request has the approvals it needs", "good"),
                "obligation.rejected": Sentence("Request rejected", "The request is rejected", "bad"),
                "obligation.answered": Sentence("Request answered", "The request is answered"),
                "obligation.expired": Sentence("Request expired", "The request expired: nobody decided in time", "bad"),
                "obligation.withdrawn": Sentence("Request withdrawn", "The request was withdrawn"),
            }
        )
