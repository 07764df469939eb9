"""The one action that several examples share: a letter."""

from agentflow import action

from . import systems


@action(idempotent=True)
def send_letter(to: str, subject: str, text: str, *, idempotency_key: str) -> str:
    return systems.mail(to, subject, text, key=idempotency_key)
