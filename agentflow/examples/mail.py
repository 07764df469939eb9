"""The one action that all the examples have: a letter, which the sandbox keeps and sends nowhere."""

from agentflow import action

from .sandbox import client as sandbox
from .sandbox.outcomes import saying_if_nothing_happened


@action(idempotent=True)
def send_letter(to: str, subject: str, text: str, *, idempotency_key: str) -> str:
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=to, subject=subject, text=text, key=idempotency_key)
