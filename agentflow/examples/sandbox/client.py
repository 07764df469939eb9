"""Call the sandbox at AGENTFLOW_SANDBOX_URL, with AGENTFLOW_SANDBOX_KEY.

Each call is one request, with no proxy and no retry. After NotConfigured, Unreachable or Refused, nothing was done.
After any other error (a timeout, a dropped connection, ServerError), the request may or may not have taken effect.
"""

import json
import os
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection
from typing import Any
from urllib.parse import quote, urlsplit

from .records import BankRequest, Entry, Notice, Payment, Status

__all__ = [
    "BankRequest",
    "Entry",
    "NotConfigured",
    "Notice",
    "Payment",
    "Refused",
    "ServerError",
    "Unreachable",
    "call",
    "enter",
    "entries",
    "mark",
    "notices",
    "page_url",
    "pay",
    "payments",
    "requests",
    "send_notice",
    "set_delay",
]

TIMEOUT_SECONDS = 30.0


class NotConfigured(Exception):
    """The environment does not say where the sandbox is."""


class Unreachable(Exception):
    """The request surely was not sent, so sending it again is safe."""


class Refused(Exception):
    """The sandbox answered with a 4xx, and did nothing."""

    def __init__(self, reason: str, status: int = 400) -> None:
        super().__init__(reason)
        self.status = status


class ServerError(Exception):
    """The answer was neither a success nor a refusal, so the outcome is unknown."""


def pay(*, account: str, name: str, amount: Decimal, currency: str, reference: str, key: str | None) -> str:
    """Pay, and return the payment's id. `key` is the idempotency key: without one, every request pays."""
    order = {"account": account, "name": name, "amount": f"{amount:f}", "currency": currency, "reference": reference}
    return Payment.model_validate(call("/payments", order, key)).id


def send_notice(*, to: str, subject: str, text: str, key: str) -> str:
    """Send a notice, and return its id. `key` is the idempotency key."""
    return Notice.model_validate(call("/notices", {"to": to, "subject": subject, "text": text}, key)).id


def enter(
    run_id: str, supplier_key: str, identity: str, number: str, amount: Decimal, currency: str, account: str | None
) -> list[Entry]:
    """Register a run's invoice as waiting, once, and return the supplier's other invoices, oldest first."""
    entry = {
        "run": run_id,
        "identity": identity,
        "number": number,
        "amount": f"{amount:f}",
        "currency": currency,
        "account": account,
    }
    return [Entry.model_validate(other) for other in call("/register", {"supplier_key": supplier_key, "entry": entry})]


def mark(run_id: str, status: Status) -> None:
    """Record what became of a run's invoice. "paid" is final."""
    call("/register/marks", {"run": run_id, "status": status})


def payments(reference: str | None = None) -> list[Payment]:
    """Every payment, or those with this reference, oldest first."""
    query = "" if reference is None else f"?reference={quote(reference, safe='')}"
    return [Payment.model_validate(payment) for payment in call(f"/payments{query}")]


def requests() -> list[BankRequest]:
    return [BankRequest.model_validate(request) for request in call("/requests")]


def notices() -> list[Notice]:
    return [Notice.model_validate(notice) for notice in call("/notices")]


def entries() -> list[Entry]:
    return [Entry.model_validate(entry) for entry in call("/register")]


def set_delay(seconds: float) -> None:
    """Make the bank wait between storing each new payment and answering, until this is set to 0."""
    call("/faults", {"delay_seconds": seconds})


def page_url() -> str:
    """The address that opens the bank's page in a browser. It holds the key."""
    url, secret = _settings()
    return f"{url}/?key={quote(secret, safe='')}"


def _settings() -> tuple[str, str]:
    url = os.environ.get("AGENTFLOW_SANDBOX_URL", "").strip().rstrip("/")
    secret = os.environ.get("AGENTFLOW_SANDBOX_KEY", "").strip()
    if not url or not secret:
        raise NotConfigured("Set AGENTFLOW_SANDBOX_URL and AGENTFLOW_SANDBOX_KEY to the sandbox's address and key.")
    if not url.startswith("http://"):
        raise NotConfigured(f"AGENTFLOW_SANDBOX_URL must look like http://127.0.0.1:8001, not {url}.")
    return url, secret


def call(path: str, body: dict[str, Any] | None = None, key: str | None = None, *, token: str | None = None) -> Any:
    """A POST if there is a body. `key` is the idempotency key, and `token` a narrower key than the sandbox's own."""
    url, secret = _settings()
    headers = {"Authorization": f"Bearer {token or secret}", "Content-Type": "application/json"}
    if key:
        headers["Idempotency-Key"] = quote(key, safe=":/")  # A header carries only ASCII.
    with closing(HTTPConnection(urlsplit(url).netloc, timeout=TIMEOUT_SECONDS)) as connection:
        try:
            connection.connect()
        except ConnectionRefusedError as error:
            raise Unreachable(f"Nothing answers at {url}. Is the sandbox running?") from error
        if body is None:
            connection.request("GET", path, headers=headers)
        else:
            connection.request("POST", path, json.dumps(body).encode(), headers)
        response = connection.getresponse()
        answer = response.read()
    if response.status == 200:
        return json.loads(answer)
    summary = f"The sandbox answered {response.status} {response.reason}."
    if 400 <= response.status < 500:
        is_json = response.getheader("Content-Type") == "application/json"
        raise Refused(json.loads(answer).get("error", summary) if is_json else summary, response.status)
    raise ServerError(summary)
