"""Registers what the events about people, groups and tokens say."""

from django.apps import AppConfig


class AccountsConfig(AppConfig):
    name = "agentflow.accounts"

    def ready(self) -> None:
        from audit.sentences import Sentence, register

        register(
            {
                "account.added": Sentence("Account added", "{actor} added the account {about}"),
                "account.changed": Sentence("Account's details changed", "{actor} changed the details of {about}"),
                "account.deleted": Sentence("Account deleted", "{actor} deleted the account {about}", "bad"),
                "account.switched_off": Sentence("Account switched off", "{actor} switched {about} off"),
                "account.switched_on": Sentence("Account switched on", "{actor} switched {about} on"),
                "account.signed_out": Sentence("Sessions ended", "{actor} ended every session of {about}"),
                "account.password_changed": Sentence("Password changed", "{actor} changed the password of {about}"),
                "account.link_mailed": Sentence("Password link mailed", "{actor} had a password link sent to {about}"),
                "account.link_shown": Sentence(
                    "Password link shown", "{actor} was shown a link that sets the password of {about}", "waiting"
                ),
                "account.link_used": Sentence("Password link used", "The link that was mailed to {about} was used"),
                "account.shown_link_used": Sentence(
                    "Shown password link used", "The password of {actor} was set by a link that {about} could read"
                ),
                "account.link_withdrawn": Sentence("Password link withdrawn", "{actor} withdrew the link for {about}"),
                "account.way_in_changed": Sentence("Way of signing in changed", "{actor} changed the {about}", "bad"),
                "role.given": Sentence("Role given", "{actor} gave the role {about}"),
                "role.taken": Sentence("Role taken", "{actor} took the role {about}"),
                "group.added": Sentence("Group added", "{actor} added the group {about}"),
                "group.renamed": Sentence("Group renamed", "{actor} renamed the group {about}"),
                "group.deleted": Sentence("Group deleted", "{actor} deleted the group {about}"),
                "group.joined": Sentence("Member added", "{actor} added {about}"),
                "group.left": Sentence("Member removed", "{actor} removed {about}"),
                "token.added": Sentence("Token made", "{actor} made token {about}"),
                "token.changed": Sentence("Token changed", "{actor} changed token {about}", "bad"),
                "token.revoked": Sentence("Token revoked", "{actor} revoked token {about}"),
                "account.table_emptied": Sentence("Table emptied", "{actor} emptied the table {about}", "bad"),
                "policy.switched": Sentence(
                    "Rules switched", "{actor} put version {about} of the rules in force, without saving it", "bad"
                ),
            }
        )
