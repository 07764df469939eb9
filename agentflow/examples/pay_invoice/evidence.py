"""What the reviewer of an invoice is shown beside the payment."""

from decimal import Decimal

from agentflow import Alert, Check, Facts, File, Image, Table

from .checks import Finding
from .invoice import Details, Invoice, Line, with_usual_decimals

SHOWN_LINES = 200


def from_findings(findings: list[Finding]) -> list[Alert | Check]:
    return [
        Alert(each.text, each.was, each.now) if each.level == "alert" else Check(each.text, each.level == "passed")
        for each in findings
    ]


def summary(invoice: Invoice, details: Details) -> Facts:
    facts = {
        "Supplier": invoice.supplier,
        "Number": invoice.number,
        "Billed to": details.buyer,
        "Purchase order": details.order,
        "Issued": details.issued,
        "Due": invoice.due,
    }
    return Facts("The invoice", {label: value for label, value in facts.items() if value})


def lines(invoice: Invoice, details: Details) -> Table:
    def amount(value: Decimal | None) -> Decimal | None:
        """With the currency's decimals, so that the column lines up."""
        return None if value is None else with_usual_decimals(value, invoice.currency)

    def row(line: Line) -> list[object]:
        per = f" (price per {line.price_per})" if line.price_per not in (None, 1) else ""
        return [(line.name or "") + per, line.quantity, amount(line.price), amount(line.net)]

    totals = details.totals
    stated = {
        "Sum of lines": totals.lines,
        "Allowances": totals.allowances and -totals.allowances,
        "Charges": totals.charges,
        "Tax": totals.tax,
        "Total with tax": totals.with_tax,
        "Already paid": totals.prepaid and -totals.prepaid,
        "Rounding": totals.rounding,
        "For third parties": totals.third_party,
    }
    cut = f" (the first {SHOWN_LINES} of {len(details.lines):,})" if len(details.lines) > SHOWN_LINES else ""
    return Table(
        f"Lines and totals, in {invoice.currency}{cut}",
        columns=["Item", "Quantity", "Price", "Net"],
        rows=[row(line) for line in details.lines[:SHOWN_LINES]],
        totals={label: amount(value) for label, value in stated.items() if value} | {"To pay": amount(totals.payable)},
    )


def pages(pictures: list[File], count: int) -> list[Image]:
    return [Image(f"Page {number} of {count}", picture) for number, picture in enumerate(pictures, 1)]
