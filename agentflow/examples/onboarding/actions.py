"""What `onboarding` does to the world. What can be undone comes with its undo."""

from typing import Literal

from agentflow import action

from .. import systems

System = Literal["mail", "chat", "code", "crm"]
SUPPLIER = "hardware@example.com"


@action(idempotent=True, once=lambda hire: hire)
def welcome_hire(hire: str, to: str, text: str, *, idempotency_key: str) -> str:
    """Once for each hire, or two runs would share their accounts, and one could close the other's."""
    return systems.mail(to, "Welcome", text, key=idempotency_key)


@action(idempotent=True)
def close_account(hire: str, system: System) -> None:
    systems.post("/accounts/closures", {"hire": hire, "system": system})


@action(idempotent=True, undo=close_account)
def open_account(hire: str, system: System) -> str:
    """Give the hire an account in one system."""
    systems.post("/accounts", {"hire": hire, "system": system})
    return system


@action(idempotent=True)
def cancel_hardware(hire: str, *, idempotency_key: str) -> str:
    text = "Please do not deliver it, or fetch it back."
    return systems.mail(SUPPLIER, f"Order for {hire} cancelled", text, key=idempotency_key)


@action(idempotent=True, undo=cancel_hardware)
def order_hardware(hire: str, items: str, *, idempotency_key: str) -> str:
    return systems.mail(SUPPLIER, f"Order for {hire}", items, key=idempotency_key)
