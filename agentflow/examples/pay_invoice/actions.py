"""What `pay-invoice` does to the world: the register, the bank and the notice."""

from datetime import timedelta
from decimal import Decimal
from urllib.parse import urlencode

from agentflow import action

from ..sandbox import client as sandbox
from ..sandbox.outcomes import BANK_HAS_KEYS, saying_if_nothing_happened
from ..sandbox.purchasing import PurchaseOrder
from ..sandbox.records import Entry, Status
from .invoice import Invoice, identity, supplier_key


@action(
    idempotent=BANK_HAS_KEYS, once=lambda supplier, invoice: identity(supplier, invoice), timeout=timedelta(minutes=1)
)
def pay_supplier(
    amount: Decimal,
    currency: str,
    account: str,
    payee: str,
    reference: str,
    supplier: str,
    invoice: str,
    *,
    idempotency_key: str,
) -> str:
    with saying_if_nothing_happened():
        return sandbox.pay(
            account=account, name=payee, amount=amount, currency=currency, reference=reference, key=idempotency_key
        )


@action(idempotent=True)
def send_remittance_notice(to: str, subject: str, text: str, *, idempotency_key: str) -> str:
    with saying_if_nothing_happened():
        return sandbox.send_notice(to=to, subject=subject, text=text, key=idempotency_key)


@action(idempotent=True)
def enter_in_register(run: str, invoice: Invoice) -> list[Entry]:
    """Entering and looking are one request, so two invoices that arrive together cannot miss each other."""
    supplier, number = invoice.supplier, invoice.number
    with saying_if_nothing_happened():
        return sandbox.enter(
            run,
            supplier_key(supplier),
            identity(supplier, number),
            number,
            invoice.amount,
            invoice.currency,
            invoice.account,
        )


@action(idempotent=True)
def mark_in_register(run: str, status: Status) -> None:
    with saying_if_nothing_happened():
        sandbox.mark(run, status)


@action(read_only=True)
def find_purchase_order(number: str) -> PurchaseOrder | None:
    with saying_if_nothing_happened():
        found = sandbox.call(f"/purchase-orders?{urlencode({'number': number[:1000]})}")
    return found and PurchaseOrder.model_validate(found)
