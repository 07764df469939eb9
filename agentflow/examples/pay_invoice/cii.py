"""Where a UN/CEFACT Cross Industry Invoice (also the XML of ZUGFeRD 2 and Factur-X) keeps the terms of EN 16931."""

from .fields import CREDIT_NOTE_CODES, NAMESPACES, Node, distinct_accounts, other_than, required, tax_totals
from .invoice import Details, Invoice, Line, Totals

INVOICE = f"{{{NAMESPACES['rsm']}}}CrossIndustryInvoice"

_MEANS = "ram:SpecifiedTradeSettlementPaymentMeans"
_QUANTITY = "ram:SpecifiedLineTradeDelivery/ram:BilledQuantity"
_PRICE = "ram:SpecifiedLineTradeAgreement/ram:NetPriceProductTradePrice"
_LINE_TOTALS = "ram:SpecifiedLineTradeSettlement/ram:SpecifiedTradeSettlementLineMonetarySummation"


def read(root: Node) -> tuple[Invoice, Details]:
    header = root.group("rsm:ExchangedDocument", "header")
    trade = root.group("rsm:SupplyChainTradeTransaction", "trade transaction")
    seller = trade.group("ram:ApplicableHeaderTradeAgreement/ram:SellerTradeParty", "supplier")
    settlement = trade.group("ram:ApplicableHeaderTradeSettlement", "payment details")

    number = required(header.one("ram:ID", "number"), "number")
    type_code = header.one("ram:TypeCode", "type code")
    currency = settlement.currency("ram:InvoiceCurrencyCode")
    trading_name = seller.first("ram:SpecifiedLegalOrganization/ram:TradingBusinessName")
    supplier = required(seller.one("ram:Name", "supplier name") or trading_name, "supplier name")
    accounts = distinct_accounts(
        [
            account.one("ram:IBANID", "account") or account.one("ram:ProprietaryID", "account")
            for account in settlement.each(f"{_MEANS}/ram:PayeePartyCreditorFinancialAccount")
        ]
    )
    totals = _totals(settlement, currency)

    invoice = Invoice(
        kind="credit_note" if type_code in CREDIT_NOTE_CODES else "invoice",
        number=number,
        supplier=supplier,
        currency=currency,
        amount=totals.payable,
        due=settlement.first_day("ram:SpecifiedTradePaymentTerms/ram:DueDateDateTime/*", "due date"),
        account=accounts[0] if accounts else None,
    )
    details = Details(
        type_code=type_code,
        issued=header.day("ram:IssueDateTime/*", "issue date"),
        buyer=trade.first("ram:ApplicableHeaderTradeAgreement/ram:BuyerTradeParty/ram:Name"),
        order=trade.first("ram:ApplicableHeaderTradeAgreement/ram:BuyerOrderReferencedDocument/ram:IssuerAssignedID"),
        payee=other_than(supplier, settlement.first("ram:PayeeTradeParty/ram:Name")),
        payment_reference=settlement.first("ram:PaymentReference"),
        payment_means=settlement.texts(f"{_MEANS}/ram:TypeCode"),
        accounts=accounts,
        seller_email=seller.first(
            "ram:DefinedTradeContact/ram:EmailURIUniversalCommunication/ram:URIID",
            "ram:URIUniversalCommunication/ram:URIID[@schemeID='EM']",
        ),
        tax_currency=settlement.first("ram:TaxCurrencyCode"),
        lines=_lines(trade, currency),
        totals=totals,
    )
    return invoice, details


def _totals(settlement: Node, currency: str) -> Totals:
    stated = settlement.group("ram:SpecifiedTradeSettlementHeaderMonetarySummation", "totals")
    tax, tax_in_tax_currency = tax_totals(stated.each("ram:TaxTotalAmount"), currency)
    return Totals(
        payable=required(stated.amount("ram:DuePayableAmount", "amount due", currency), "amount due"),
        lines=stated.amount("ram:LineTotalAmount", "sum of lines", currency),
        allowances=stated.amount("ram:AllowanceTotalAmount", "sum of allowances", currency),
        charges=stated.amount("ram:ChargeTotalAmount", "sum of charges", currency),
        without_tax=stated.amount("ram:TaxBasisTotalAmount", "total without tax", currency),
        tax=tax,
        tax_in_tax_currency=tax_in_tax_currency,
        with_tax=stated.amount("ram:GrandTotalAmount", "total with tax", currency),
        prepaid=stated.amount("ram:TotalPrepaidAmount", "prepaid amount", currency),
        rounding=stated.amount("ram:RoundingAmount", "rounding amount", currency),
    )


def _lines(trade: Node, currency: str) -> list[Line]:
    return [
        Line(
            name=line.first("ram:SpecifiedTradeProduct/ram:Name"),
            quantity=line.number(_QUANTITY, "quantity"),
            unit=line.attribute(_QUANTITY, "unitCode"),
            price=line.amount(f"{_PRICE}/ram:ChargeAmount", "price", currency),
            price_per=line.number(f"{_PRICE}/ram:BasisQuantity", "price's base quantity"),
            net=line.amount(f"{_LINE_TOTALS}/ram:LineTotalAmount", "line amount", currency),
        )
        for line in trade.each("ram:IncludedSupplyChainTradeLineItem")
        # With sub-lines, CII lists subtotals and remarks beside the lines that count.
        if line.first("ram:AssociatedDocumentLineDocument/ram:LineStatusReasonCode") not in ("GROUP", "INFORMATION")
    ]
