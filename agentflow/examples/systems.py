"""How the examples' actions reach the world. In a copy of your own, these call your bank, your mail and the rest.

Each raises `NotDone` or `TryAgain` if surely nothing happened. Any other error leaves the outcome unknown.
"""

import os
from decimal import Decimal
from typing import Any
from urllib.parse import urlencode

from .sandbox import client as sandbox
from .sandbox.outcomes import saying_if_nothing_happened

# An action may claim to be idempotent only if the bank really honours keys.
BANK_HAS_KEYS = os.environ.get("AGENTFLOW_SANDBOX_IDEMPOTENCY", "").strip().lower() != "off"


def pay(*, account: str, name: str, amount: Decimal, currency: str, reference: str, key: str) -> str:
    """Gives the payment's id. `key` is the idempotency key."""
    with saying_if_nothing_happened():
        return sandbox.pay(account=account, name=name, amount=amount, currency=currency, reference=reference, key=key)


def mail(to: str, subject: str, text: str, *, key: str) -> str:
    """Gives the letter's id. The sandbox keeps it, and sends it nowhere."""
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=to, subject=subject, text=text, key=key)


def get(path: str, query: dict[str, str], *, token: str | None = None) -> Any:
    with saying_if_nothing_happened():
        return sandbox.call(f"{path}?{urlencode(query)}", token=token)


def post(path: str, body: dict[str, Any], *, key: str | None = None, token: str | None = None) -> Any:
    with saying_if_nothing_happened():
        return sandbox.call(path, body, key, token=token)
