"""Registers what the events of signing in say."""

from django.apps import AppConfig


class SignInConfig(AppConfig):
    name = "agentflow.signin"

    def ready(self) -> None:
        from audit.sentences import Sentence, register

        register(
            {
                "session.began": Sentence("Signed in", "{actor} signed in with {about}"),
                "session.renewed": Sentence("Signed in again", "{actor} signed in again with {about}"),
                "session.ended": Sentence("Signed out", "{actor} signed out"),
                "sign_in.failed": Sentence("Sign-in failed", "A sign-in as {about} failed", "bad"),
                "sign_in.throttled": Sentence("Sign-in throttled", "Further sign-ins as {about} must wait", "bad"),
                "two_step.on": Sentence("Two-step sign-in on", "{actor} turned on two-step sign-in", "good"),
                "two_step.off": Sentence("Two-step sign-in off", "{actor} turned off two-step sign-in for {about}"),
                "two_step.new_codes": Sentence("New recovery codes", "{actor} made new recovery codes"),
                "identity.connected": Sentence(
                    "Single sign-on connected", "{actor} connected {about} to single sign-on"
                ),
                "identity.disconnected": Sentence(
                    "Single sign-on disconnected", "{actor} took {about} off single sign-on"
                ),
            }
        )
