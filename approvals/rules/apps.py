"""Registers the policy as an owner of obligations, and what its events say."""

from django.apps import AppConfig


class RulesConfig(AppConfig):
    name = "approvals.rules"

    def ready(self) -> None:
        from approvals import owners
        from approvals.rules.changes import PolicyOwner
        from approvals.rules.models import Policy
        from audit.sentences import Sentence, register

        owners.register(Policy.subject_kind, PolicyOwner())
        register(
            {
                "policy.saved": Sentence("Rules changed", "{actor} made version {about} of the rules"),
                "policy.account_changed": Sentence("Account changed", "{actor} changed what {about} may do"),
                "policy.stale": Sentence("Change not applied", "The change was out of date, and not applied", "bad"),
            }
        )
