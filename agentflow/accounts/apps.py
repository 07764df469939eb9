"""Keeps the roles in the database equal to those in the code."""

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class AccountsConfig(AppConfig):
    name = "agentflow.accounts"

    def ready(self) -> None:
        from agentflow.accounts.roles import synchronise

        post_migrate.connect(synchronise, sender=self)
