"""Where a UBL 2.1 Invoice or CreditNote keeps the terms of EN 16931."""

from decimal import Decimal

from .fields import CREDIT_NOTE_CODES, Node, distinct_accounts, other_than, required, tax_totals
from .invoice import Details, Invoice, Line, Totals

INVOICE = "{urn:oasis:names:specification:ubl:schema:xsd:Invoice-2}Invoice"
CREDIT_NOTE = "{urn:oasis:names:specification:ubl:schema:xsd:CreditNote-2}CreditNote"

_LEGAL_NAME = "cac:PartyLegalEntity/cbc:RegistrationName"
_TRADING_NAME = "cac:PartyName/cbc:Name"
_BUYER = "cac:AccountingCustomerParty/cac:Party"


def read(root: Node) -> tuple[Invoice, Details]:
    is_credit_note = root.element.tag == CREDIT_NOTE
    number = required(root.one("cbc:ID", "number"), "number")
    type_code = root.one("cbc:CreditNoteTypeCode" if is_credit_note else "cbc:InvoiceTypeCode", "type code")
    currency = root.currency("cbc:DocumentCurrencyCode")
    seller = root.group("cac:AccountingSupplierParty/cac:Party", "supplier")
    supplier = required(seller.one(_LEGAL_NAME, "supplier name") or seller.first(_TRADING_NAME), "supplier name")
    accounts = distinct_accounts(
        [account.one("cbc:ID", "account") for account in root.each("cac:PaymentMeans/cac:PayeeFinancialAccount")]
    )
    totals = _totals(root, currency)

    invoice = Invoice(
        kind="credit_note" if is_credit_note or type_code in CREDIT_NOTE_CODES else "invoice",
        number=number,
        supplier=supplier,
        currency=currency,
        amount=totals.payable,
        # A CreditNote has no DueDate of its own.
        due=root.day("cbc:DueDate", "due date") or root.first_day("cac:PaymentMeans/cbc:PaymentDueDate", "due date"),
        account=accounts[0] if accounts else None,
    )
    details = Details(
        type_code=type_code,
        issued=root.day("cbc:IssueDate", "issue date"),
        buyer=root.first(f"{_BUYER}/{_LEGAL_NAME}", f"{_BUYER}/{_TRADING_NAME}"),
        order=root.first("cac:OrderReference/cbc:ID"),
        payee=other_than(supplier, root.first(f"cac:PayeeParty/{_TRADING_NAME}", f"cac:PayeeParty/{_LEGAL_NAME}")),
        payment_reference=root.first("cac:PaymentMeans/cbc:PaymentID"),
        payment_means=root.texts("cac:PaymentMeans/cbc:PaymentMeansCode"),
        accounts=accounts,
        seller_email=seller.first("cac:Contact/cbc:ElectronicMail", "cbc:EndpointID[@schemeID='EM']"),
        tax_currency=root.first("cbc:TaxCurrencyCode"),
        lines=_lines(root, currency, is_credit_note),
        totals=totals,
    )
    return invoice, details


def _totals(root: Node, currency: str) -> Totals:
    stated = root.group("cac:LegalMonetaryTotal", "totals")
    tax, tax_in_tax_currency = tax_totals(root.each("cac:TaxTotal/cbc:TaxAmount"), currency)
    # XRechnung's extension borrows PrepaidPayment for money collected for others, which adds to the amount due.
    third_party = []
    if "xrechnung" in (profile := root.first("cbc:CustomizationID") or "") and "extension" in profile:
        payments = root.each("cac:PrepaidPayment")
        third_party = [payment.amount("cbc:PaidAmount", "third-party payment", currency) for payment in payments]
    return Totals(
        payable=required(stated.amount("cbc:PayableAmount", "amount due", currency), "amount due"),
        lines=stated.amount("cbc:LineExtensionAmount", "sum of lines", currency),
        allowances=stated.amount("cbc:AllowanceTotalAmount", "sum of allowances", currency),
        charges=stated.amount("cbc:ChargeTotalAmount", "sum of charges", currency),
        without_tax=stated.amount("cbc:TaxExclusiveAmount", "total without tax", currency),
        tax=tax,
        tax_in_tax_currency=tax_in_tax_currency,
        with_tax=stated.amount("cbc:TaxInclusiveAmount", "total with tax", currency),
        prepaid=stated.amount("cbc:PrepaidAmount", "prepaid amount", currency),
        rounding=stated.amount("cbc:PayableRoundingAmount", "rounding amount", currency),
        third_party=sum(filter(None, third_party), Decimal(0)) if third_party else None,
    )


def _lines(root: Node, currency: str, is_credit_note: bool) -> list[Line]:
    """The top-level lines only: a sub-line's amount is already part of its parent's."""
    quantity = "cbc:CreditedQuantity" if is_credit_note else "cbc:InvoicedQuantity"
    return [
        Line(
            name=line.first("cac:Item/cbc:Name", "cac:Item/cbc:Description"),
            quantity=line.number(quantity, "quantity"),
            unit=line.attribute(quantity, "unitCode"),
            price=line.amount("cac:Price/cbc:PriceAmount", "price", currency),
            price_per=line.number("cac:Price/cbc:BaseQuantity", "price's base quantity"),
            net=line.amount("cbc:LineExtensionAmount", "line amount", currency),
        )
        for line in root.each("cac:CreditNoteLine" if is_credit_note else "cac:InvoiceLine")
    ]
