"""What `contract-review` does to the world: it files each round's draft, and sends the last."""

from typing import Annotated

from pydantic import Field

from agentflow import action

from .. import systems
from .document import LONGEST


@action(idempotent=True)
def file_draft(
    title: str, text: Annotated[str, Field(pattern=r"\S", max_length=LONGEST)], *, idempotency_key: str
) -> str:
    """Gives the text, which a lawyer may have changed."""
    systems.post("/drafts", {"key": idempotency_key, "title": title, "text": text})
    return text


@action(idempotent=True)
def send_contract(to: str, title: str, text: str, *, idempotency_key: str) -> str:
    return systems.mail(to, f"For your signature: {title}", text, key=idempotency_key)
