"""Registers what this app's events say."""

from django.apps import AppConfig


class ApprovalsConfig(AppConfig):
    name = "approvals"

    def ready(self) -> None:
        from approvals import copies, happenings, searching, staffing
        from audit import verification
        from audit.sentences import Sentence, register

        happenings.happened.connect(staffing.on_happening)
        searching.register()
        verification.copies.register(copies.copies)
        register(
            {
                "delegation.given": Sentence("Delegate named", "{actor} named {about} as their delegate"),
                "delegation.ended": Sentence("Delegation ended", "{actor} ended the delegation to {about}"),
                "obligation.handed": Sentence("Request handed over", "{actor} handed the request to {about}"),
                "obligation.moved": Sentence("Request moved", "{actor} moved the request to {about}"),
                "obligation.reminded": Sentence("Reminder", "Reminded {about}", "waiting"),
                "obligation.escalated": Sentence("Escalation", "Escalated the request, now with {about}", "waiting"),
                "obligation.undecidable": Sentence("Nobody can decide", "Nobody could decide it any longer", "bad"),
                "refusal.decision": Sentence("Decision refused", "{actor} was refused a decision {about}", "bad"),
                "refusal.muted": Sentence(
                    "Too many refusals", "{actor} was refused so often that, for an hour, no more is recorded", "bad"
                ),
                "obligation.decidable": Sentence("Can be decided", "Enough people became able to decide it"),
            }
        )
        register(
            {
                "obligation.opened": Sentence("Approval asked", "Asked {about} for approval", "waiting"),
                "doubt.opened": Sentence("Doubt raised", "Asked operators whether {about} happened", "waiting"),
                "undo_failed.opened": Sentence("Undo failed", "Told operators that {about} was not undone", "bad"),
                "repeat.opened": Sentence("Repeat asked", "Asked operators whether to make {about} again", "waiting"),
                "question.opened": Sentence("Question asked", "Asked {about} a question", "waiting"),
                "question.shared": Sentence("Link made", "{actor} made a link by which an outsider can answer"),
                "obligation.edited": Sentence("Request edited", "{actor} edited the call"),
                "obligation.passed_on": Sentence("Next stage", "The request went on to {about}", "waiting"),
                "obligation.claimed": Sentence("Request claimed", "{actor} claimed the request"),
                "obligation.taken_over": Sentence("Request taken over", "{actor} took the request over from {about}"),
                "obligation.released": Sentence("Claim released", "{actor} released the claim of {about}"),
                "obligation.commented": Sentence("A person commented", "{actor} commented"),
                "obligation.returned": Sentence("Request returned", "The request is sent back", "waiting"),
                "decision.return": Sentence("A person sent back", "{actor} sent it back", "waiting"),
                "decision.approve_for": Sentence("A delegate approved", "{actor} approved for {about}", "good"),
                "decision.reject_for": Sentence("A delegate rejected", "{actor} rejected for {about}", "bad"),
                "decision.return_for": Sentence("A delegate sent back", "{actor} sent it back for {about}", "waiting"),
                "decision.answer_for": Sentence("A delegate answered", "{actor} answered for {about}"),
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
