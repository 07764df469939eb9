"""What `onboarding` does to the world. What can be undone comes with its undo."""

from typing import Literal

from agentflow import action

from ..sandbox import client as sandbox
from ..sandbox.outcomes import saying_if_nothing_happened

System = Literal["mail", "chat", "code", "crm"]
SUPPLIER = "hardware@example.com"


@action(idempotent=True, once=lambda hire: hire)
def welcome_hire(hire: str, to: str, text: str, *, idempotency_key: str) -> str:
    """Once for each hire, or two runs would share their accounts, and one could close the other's."""
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=to, subject="Welcome", text=text, key=idempotency_key)


@action(idempotent=True)
def close_account(hire: str, system: System) -> None:
    with saying_if_nothing_happened():
        sandbox.call("/accounts/closures", {"hire": hire, "system": system})


@action(idempotent=True, undo=close_account)
def open_account(hire: str, system: System) -> str:
    """Give the hire an account in one system."""
    with saying_if_nothing_happened():
        sandbox.call("/accounts", {"hire": hire, "system": system})
    return system


@action(idempotent=True)
def cancel_hardware(hire: str, *, idempotency_key: str) -> str:
    text = "Please do not deliver it, or fetch it back."
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=SUPPLIER, subject=f"Order for {hire} cancelled", text=text, key=idempotency_key)


@action(idempotent=True, undo=cancel_hardware)
def order_hardware(hire: str, items: str, *, idempotency_key: str) -> str:
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=SUPPLIER, subject=f"Order for {hire}", text=items, key=idempotency_key)
