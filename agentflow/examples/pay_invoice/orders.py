"""Matching an invoice against the purchase order that it names."""

from ..sandbox.purchasing import PurchaseOrder
from .checks import Finding
from .invoice import Details, Invoice, compact_account, money, supplier_key
from .state import Dispute


def match(invoice: Invoice, details: Details, order: PurchaseOrder | None) -> Finding:
    """An alert is a mismatch. Its text goes to the supplier, so it tells nothing of another supplier's order."""
    name = f"Purchase order {details.order}"
    if order is None:
        return Finding(text=f"{name} is not known.", level="warning")
    if supplier_key(order.supplier) != supplier_key(invoice.supplier):
        return Finding(text=f"{name} was not placed with {invoice.supplier}.", level="alert")
    # Totals need not add up, and it is the amount due that would be paid.
    billed = max(details.totals.with_tax or invoice.amount, invoice.amount)
    ordered, asked = money(order.amount, order.currency), money(billed, invoice.currency)
    if order.currency != invoice.currency or billed > order.amount:
        return Finding(text=f"{name} is for {ordered}, and the invoice for {asked}.", level="alert")
    if billed < order.amount:
        return Finding(text=f"{name} is for {ordered}, of which this is {asked}.", level="warning")
    return Finding(text=f"{name} matches, in supplier and amount.", level="passed")


def since_the_dispute(dispute: Dispute, invoice: Invoice, details: Details) -> list[Finding]:
    """A "correction" is a well-known way to have an invoice paid to another account."""
    said = " ".join(f"“{each}”" for each in dispute.replies)
    found = [
        Finding(text=f"This replaces a disputed invoice. {dispute.why} The supplier said: {said}", level="warning")
    ]
    if compact_account(invoice.account or "") != compact_account(dispute.account or ""):
        text = "The account is not that of the invoice which this one corrects."
        found.append(Finding(text=text, level="alert", was=dispute.account, now=invoice.account))
    if (details.order or dispute.order).casefold() != dispute.order.casefold():
        text = "The purchase order is not that of the invoice which this one corrects."
        found.append(Finding(text=text, level="alert", was=dispute.order, now=details.order))
    return found
