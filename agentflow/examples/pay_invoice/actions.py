"""What `pay-invoice` does to the world: the register, the bank and the notice."""

from datetime import timedelta
from decimal import Decimal

from agentflow import action

from .. import systems
from ..sandbox import client as sandbox
from ..sandbox.outcomes import saying_if_nothing_happened
from ..sandbox.purchasing import PurchaseOrder
from ..sandbox.records import Entry, Status
from .invoice import Invoice, identity, supplier_key


@action(
    idempotent=systems.BANK_HAS_KEYS,
    once=lambda supplier, invoice: identity(supplier, invoice),
    timeout=timedelta(minutes=1),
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
    """The bank is not told `supplier` and `invoice`: they make the business key, so that no copy is paid too."""
    return systems.pay(
        account=account, name=payee, amount=amount, currency=currency, reference=reference, key=idempotency_key
    )


@action(idempotent=True)
def send_remittance_notice(to: str, subject: str, text: str, *, idempotency_key: str) -> str:
    return systems.mail(to, subject, text, key=idempotency_key)


@action(idempotent=True)
def enter_in_register(run: str, invoice: Invoice) -> list[Entry]:
    """Entering and looking are one request, so two invoices that arrive together cannot miss each other."""
    with saying_if_nothing_happened():
        return sandbox.enter(
            run_id=run,
            supplier_key=supplier_key(invoice.supplier),
            identity=identity(invoice.supplier, invoice.number),
            number=invoice.number,
            amount=invoice.amount,
            currency=invoice.currency,
            account=invoice.account,
        )


@action(idempotent=True)
def mark_in_register(run: str, status: Status) -> None:
    with saying_if_nothing_happened():
        sandbox.mark(run, status)


@action(read_only=True)
def find_purchase_order(number: str) -> PurchaseOrder | None:
    found = systems.get("/purchase-orders", {"number": number})
    return PurchaseOrder.model_validate(found) if found else None
