"""What `contract-review` does to the world: it files each round's draft, and sends the last."""

from typing import Annotated

from pydantic import Field

from agentflow import action

from ..sandbox import client as sandbox
from ..sandbox.outcomes import saying_if_nothing_happened

LONGEST = 150_000


@action(idempotent=True)
def file_draft(
    title: str, text: Annotated[str, Field(pattern=r"\S", max_length=LONGEST)], *, idempotency_key: str
) -> str:
    """Gives the text, which a lawyer may have changed."""
    with saying_if_nothing_happened():
        sandbox.call("/drafts", {"key": idempotency_key, "title": title, "text": text})
    return text


@action(idempotent=True)
def send_contract(to: str, title: str, text: str, *, idempotency_key: str) -> str:
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=to, subject=f"For your signature: {title}", text=text, key=idempotency_key)
